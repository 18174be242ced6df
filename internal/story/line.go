package story

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/report"
	"github.com/oxpen/oxpen/internal/text"
)

// A Tone says what a line is about, for its colour.
type Tone string

// The tones.
const (
	Plain   Tone = "plain"
	Minor   Tone = "minor"
	Major   Tone = "major"
	Good    Tone = "good"
	Traffic Tone = "traffic"
	Changed Tone = "changed"
	Asked   Tone = "asked"
	Warning Tone = "warning"
	Refused Tone = "refused"
)

// A Line tells one event.
type Line struct {
	Seq         int64
	Time        time.Time
	Tone        Tone
	Label, Text string
	Detail      string // why, and by which rule
	Depth       int    // in the tree of processes

	// These are set if its result is among the same events.
	Result string
	Failed bool
	Ended  time.Time
}

const maxText, maxDetail = 2000, 600 // characters

// Describe tells an event by itself.
func Describe(e event.Event) Line {
	l := Line{Seq: e.Seq, Time: e.Time, Tone: Plain, Label: text.Shorten(string(e.Kind), 8), Text: e.Target}
	details := []string{e.Reason, e.Rule}
	switch e.Kind {
	case event.Start:
		l.Tone = Major
	case event.End, event.Result:
		l.Tone, l.Text = map[event.Kind]Tone{event.End: Major, event.Result: Minor}[e.Kind], outcome(e)
	case event.Limit, event.Alert:
		l.Tone, l.Text, details = Warning, e.Reason, details[1:]
	case event.Boundary:
		l.Tone, l.Label, l.Text, details = Minor, "held by", cmp.Or(e.Reason, e.Target), nil
		if e.Target == report.TerminalTarget {
			l.Tone, l.Label = Warning, "gap"
		}
	case event.Usage:
		l.Tone, l.Text = Minor, fmt.Sprintf("%s: %d tokens in, %d out", e.Target, e.InputTokens, e.OutputTokens)
	case event.Connect, event.HTTP, event.MCP:
		if l.Tone, l.Text = Traffic, strings.TrimSpace(e.Target+" "+e.Arguments); e.Secrets != "" {
			details = append(details, "with "+string(e.Secrets))
		}
	case event.Approval:
		l.Tone, l.Label, l.Text = Asked, "answer", answer(e)+": "+e.Target
	case event.File:
		if l.Tone, l.Text = Changed, strings.TrimSpace(string(e.Change)+" "+e.Target); e.Reverted {
			details = append(details, "as it was at the start")
		}
	case event.Apply:
		if l.Tone, l.Text = Good, amount(e.Files, e.Commits)+" to "+e.Target; e.Undone {
			l.Text = "undone: " + l.Text
		}
	case event.Prune:
		l.Tone, l.Text = Minor, fmt.Sprintf("retention removed %s events up to %d", e.Target, e.Ref)
	default:
	}
	if e.Denied() {
		l.Tone = Refused
	}
	l.Text, l.Detail = text.Abridge(l.Text, maxText), text.Shorten(joined("; ", details...), maxDetail)
	return l
}

func joined(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), separator)
}

func answer(e event.Event) string {
	switch {
	case e.Verdict == nil:
		return cmp.Or(e.Reason, "revoked")
	case e.Denied() && e.Scope != "":
		return "no"
	}
	return cmp.Or(e.Scope, e.Via)
}

func amount(files, commits int) string {
	if commits == 0 {
		return text.Count(files, "file")
	}
	return text.Count(files, "file") + " and " + text.Count(commits, "commit")
}

func outcome(e event.Event) string {
	took := text.Span(time.Duration(e.Duration * float64(time.Second)))
	switch {
	case e.Exit != nil && e.Kind == event.Result && e.Duration < 1:
		return fmt.Sprint("exit ", *e.Exit)
	case e.Exit != nil:
		return fmt.Sprintf("exit %d after %s", *e.Exit, took)
	case e.PID != 0 || e.Kind == event.End:
		return "ended after " + took
	case e.Status != 0:
		return fmt.Sprint("status ", e.Status)
	case e.Address != "":
		return text.Size(e.BytesUp + e.BytesDown)
	}
	return "failed"
}

// A Teller makes lines of events that come in order. The zero value is ready.
type Teller struct {
	Lines []Line

	depths   map[int]int // by pid
	starting bool        // the next command is a run's main one
	main     int
}

// Add joins a result to the line of what it is about. That of a command that failed or took long gets
// a line too, unless the command's is near.
func (t *Teller) Add(e event.Event) {
	const deepest, near, remembered = 8, 12, 100_000
	l := Describe(e)
	switch {
	case e.Kind == event.DNS && !e.Denied():
		return // the connection says enough
	case e.Kind == event.Start:
		t.depths, t.starting = nil, true
	case e.Kind == event.Exec:
		if t.depths == nil || len(t.depths) == remembered {
			t.depths = map[int]int{}
		}
		if l.Depth = min(t.depths[e.Parent]+1, deepest); t.starting || e.PID == t.main {
			l.Depth, t.main, t.starting = 0, e.PID, false
		}
		t.depths[e.PID] = l.Depth
	case e.Kind == event.Result:
		l.Failed = e.Exit != nil && *e.Exit != 0 || e.Status >= 400 || e.PID == 0 && e.Status == 0 && e.Address == ""
		i, found := slices.BinarySearchFunc(t.Lines, e.Ref, func(l Line, seq int64) int { return cmp.Compare(l.Seq, seq) })
		if found {
			about := &t.Lines[i]
			about.Result, about.Failed, about.Ended, about.Detail = l.Text, l.Failed, e.Time, joined("; ", about.Detail, e.Reason)
			l.Text, l.Depth = l.Text+": "+about.Text, about.Depth
		}
		if e.PID == 0 || e.PID == t.main || Routine(e) || found && len(t.Lines)-i <= near {
			return
		} else if l.Failed {
			l.Tone = Warning
		}
	}
	t.Lines = append(t.Lines, l)
}

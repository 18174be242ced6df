package story

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/report"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/workspace"
)

// A Summary says what a session did, what it tried, and what held it in.
type Summary struct {
	Command  string
	Outcome  Fact // with no label
	Facts    []Fact
	Sections []Section
	// Marks has the times of the first of each landmark.
	Marks map[Landmark][]time.Time
}

// A Fact is one line about the whole session.
type Fact struct {
	Tone        Tone
	Label, Text string
}

// A Section lists one kind of thing.
type Section struct {
	Title, Count string
	Items        []Item
	Partial      bool // there are more than it lists
}

// An Item is a file, a host, a refusal or the like.
type Item struct {
	Tone               Tone
	Mark, Text, Detail string
	Seq                int64 // of the event to go to, or 0
}

// A summary reads no more than this of each kind, so that its cost does not grow with the session.
const maxRead, maxCounted, maxRuns = 500, 50, 4

// Summarise returns what it could read, also with an error.
func (s Session) Summarise(c Clock) (Summary, error) {
	sum, found := Summary{Command: text.Abridge(s.Totals.Command, maxText), Outcome: s.outcome(), Marks: map[Landmark][]time.Time{}}, map[Landmark][]event.Event{}
	var errs []error
	read := func(events []event.Event, err error) []event.Event {
		errs = append(errs, err)
		return events
	}
	for _, l := range []Landmark{FileChange, Approval, Refusal} {
		found[l] = read(s.Find(l, 0, maxRead))
		for _, e := range found[l] {
			sum.Marks[l] = append(sum.Marks[l], e.Time)
		}
	}
	changes, redacted, err := s.Changes(s.Totals.Events)
	last := func(n int, kind event.Kind) []event.Event {
		return read(s.Events(s.Totals.Events+1, -n, kind, false, ""))
	}
	sum.Facts = slices.Concat(s.facts(c, last(1, event.Apply)), s.runs(last(maxRuns, event.Start), last(maxRuns, event.End)), confinement(read(s.boundaries())))
	sum.Sections = []Section{s.files(changes, redacted, found[FileChange]), s.refusals(found[Refusal]), s.approvals(found[Approval]), s.hosts()}
	if s.Totals.Alerts > 0 {
		warnings := Section{Title: "Warnings", Count: fmt.Sprint(s.Totals.Alerts)}
		for _, e := range slices.Concat(read(s.Events(0, maxCounted, event.Limit, false, "")), read(s.Events(0, maxCounted, event.Alert, false, ""))) {
			warnings.Items = append(warnings.Items, Item{Warning, "!", Describe(e).Text, "", e.Seq})
		}
		warnings.Partial = int64(len(warnings.Items)) < s.Totals.Alerts
		sum.Sections = append(sum.Sections, warnings)
	}
	return sum, errors.Join(append(errs, err)...)
}

func (s Session) outcome() Fact {
	switch t := s.Totals; {
	case s.Running:
		return Fact{Tone: Good, Text: "still running"}
	case t.Unfinished:
		return Fact{Tone: Warning, Text: "interrupted"}
	case t.Exit == nil:
		return Fact{Tone: Minor, Text: "no run"}
	case *t.Exit != 0:
		return Fact{Tone: Refused, Text: fmt.Sprint("exit ", *t.Exit)}
	}
	return Fact{Tone: Good, Text: "exit 0"}
}

func (s Session) facts(c Clock, lastApply []event.Event) (facts []Fact) {
	t := s.Totals
	some := func(n int64, noun string) string {
		if n == 0 {
			return ""
		}
		return text.Count(int(n), noun)
	}
	length := c.Length()
	if !t.Unfinished && t.Interrupted == 0 {
		length = max(length, time.Duration(t.Duration*float64(time.Second))) // as the log has it, with the time before the first event
	}
	if s.Unverified {
		facts = append(facts, Fact{Warning, "Bundle", "not verified; run `oxpen verify` on it"})
	}
	ran := fmt.Sprintf("%s for %s", t.First.Local().Format("2006-01-02 15:04 MST"), Stopwatch(length))
	if t.Runs > 1 {
		ran += fmt.Sprintf(" over %d runs", t.Runs)
	}
	facts = append(facts, Fact{Plain, "Ran", joined(", in ", ran, s.Root)})
	if t.Unfinished && !s.Running {
		facts = append(facts, Fact{Warning, "Cut off", "oxpen was killed or the machine went down; this is all up to then"})
	} else if t.Interrupted > 0 {
		facts = append(facts, Fact{Warning, "Cut off", text.Count(t.Interrupted, "earlier run") + " never ended"})
	}
	if t.DetailPruned > 0 {
		facts = append(facts, Fact{Warning, "Pruned", "retention has removed old detail; the counts are whole"})
	}
	facts = append(facts, Fact{Plain, "Did", joined(", ", text.Count(int(t.Commands), "command"), some(t.Connections, "connection"), some(t.Requests, "request"), some(t.MCPCalls, "MCP call"))})
	tokens := Fact{Minor, "Tokens", "none counted"}
	if t.InputTokens+t.OutputTokens > 0 {
		tokens = Fact{Plain, "Tokens", fmt.Sprintf("%d in, %d out", t.InputTokens, t.OutputTokens)}
	}
	applied := Fact{Minor, "Applied", "nothing"}
	if t.AppliedFiles > 0 || t.AppliedCommits > 0 {
		applied = Fact{Good, "Applied", amount(t.AppliedFiles, t.AppliedCommits)}
	} else if len(lastApply) > 0 && lastApply[0].Undone {
		applied = Fact{Plain, "Applied", amount(lastApply[0].Files, lastApply[0].Commits) + ", and then undone"}
	}
	return append(facts, tokens, applied)
}

// runs tells each of the latest, if there were several.
func (s Session) runs(starts, ends []event.Event) (facts []Fact) {
	if s.Totals.Runs < 2 {
		return nil
	}
	for i, start := range starts {
		run := Session{Running: s.Running && i == len(starts)-1, Totals: event.Totals{Unfinished: true}}
		if j := slices.IndexFunc(ends, func(e event.Event) bool { return e.Seq > start.Seq }); j >= 0 && (i+1 == len(starts) || ends[j].Seq < starts[i+1].Seq) {
			run = Session{Totals: event.Totals{Exit: ends[j].Exit}}
		}
		outcome := run.outcome()
		facts = append(facts, Fact{outcome.Tone, fmt.Sprint("Run ", s.Totals.Runs-len(starts)+i+1), outcome.Text + ": " + text.Abridge(start.Target, maxDetail)})
	}
	return facts
}

// confinement says what held the last run in, and what any run left open.
func confinement(boundaries []event.Event) (facts []Fact) {
	for _, e := range slices.Backward(boundaries) {
		if e.Target == report.SandboxTarget {
			facts = append(facts, Fact{Plain, "Held by", Describe(e).Text})
			break
		}
	}
	if open := report.Openings(boundaries); open != "" {
		facts = append(facts, Fact{Warning, "Open", text.Shorten(open, 250) + "; see `oxpen report`"})
	}
	return facts
}

// ToneOf gives that of a changed file.
func ToneOf(s workspace.Status) Tone {
	return map[workspace.Status]Tone{workspace.Added: Good, workspace.Modified: Changed, workspace.Deleted: Refused}[s]
}

func (s Session) files(changes []workspace.Change, redacted map[string]bool, events []event.Event) Section {
	const largest = 256 << 10 // of which the lines are counted
	last := map[string]int64{}
	for _, e := range events {
		last[e.Target] = e.Seq
	}
	total := max(len(changes), s.Totals.Files)
	section := Section{Title: "Files", Count: fmt.Sprint(total, " changed")}
	for i, c := range changes[:min(len(changes), maxRead)] {
		item := Item{ToneOf(c.Status()), string(rune(c.Status())), text.Abridge(c.Path, maxText), "", last[c.Path]}
		if before, after := c.Sides(); i < maxCounted && max(before.Size, after.Size) <= largest {
			if added, removed, binary, err := c.Lines(); err == nil && !binary {
				item.Detail = fmt.Sprintf("+%d -%d", added, removed)
			}
		}
		if redacted[c.Path] {
			item.Detail = joined(", ", item.Detail, "redacted")
		}
		section.Items = append(section.Items, item)
	}
	if section.Partial = len(section.Items) < total; len(changes) == 0 && total > 0 && s.Totals.DetailPruned > 0 {
		section.Items, section.Partial = []Item{{Tone: Minor, Mark: "-", Text: "retention has removed their names"}}, false
	}
	return section
}

// refusals counts those that are alike, and puts last an agent's background traffic, which is refused unasked.
func (s Session) refusals(events []event.Event) Section {
	var items, quiet []Item
	counts, listed := map[string]int{}, int64(0)
	events = slices.DeleteFunc(events, func(e event.Event) bool { return e.Kind == event.Approval })
	for _, e := range events {
		counts[e.Target]++
	}
	for _, e := range events {
		n := counts[e.Target]
		if delete(counts, e.Target); n == 0 {
			continue
		}
		item := Item{Refused, "✗", text.Abridge(e.Target, maxText), text.Shorten(Reason(e), maxDetail), e.Seq}
		if listed += int64(n); n > 1 {
			item.Detail = joined(": ", fmt.Sprint(n, " times"), item.Detail)
		}
		if strings.HasSuffix(e.Rule, " quiet") {
			item.Tone = Minor
			quiet = append(quiet, item)
		} else {
			items = append(items, item)
		}
	}
	return Section{"Refusals", fmt.Sprint(s.Totals.Refusals), append(items, quiet...), listed < s.Totals.Refusals}
}

// Reason gives that of a refusal without the target, with which most begin.
func Reason(e event.Event) string {
	if subject, rest, ok := strings.Cut(e.Reason, " is "); ok && strings.HasPrefix(e.Target, strings.Trim(subject, "`")) {
		return rest
	}
	return e.Reason
}

func (s Session) approvals(events []event.Event) Section {
	t := s.Totals
	section := Section{Title: "Approvals", Count: fmt.Sprintf("%d given, %d declined", t.Approved, t.Declined), Partial: int64(len(events)) < t.Approved+t.Declined}
	for _, e := range events {
		item := Item{Good, "✓", text.Abridge(e.Target, maxText), text.Shorten(joined(", by ", answer(e), e.Via), maxDetail), e.Seq}
		if e.Denied() {
			item.Tone, item.Mark = Refused, "✗"
		} else if e.Verdict == nil {
			item.Tone, item.Mark = Minor, "-"
		}
		if e.Scope == "" {
			item.Detail = text.Shorten(e.Via, maxDetail)
		}
		section.Items = append(section.Items, item)
	}
	return section
}

func (s Session) hosts() Section {
	t, reached := s.Totals, 0
	section := Section{Title: "Hosts", Partial: t.MoreHosts}
	for _, h := range slices.SortedStableFunc(slices.Values(t.Hosts), func(a, b event.Host) int { return cmp.Compare(b.Allowed, a.Allowed) }) {
		item := Item{Tone: Good, Mark: "✓", Text: h.Name, Detail: text.Count(int(h.Allowed), "connection")}
		switch {
		case h.Allowed == 0:
			item.Tone, item.Mark, item.Detail = Refused, "✗", fmt.Sprint(h.Refused, " refused")
		case h.Refused > 0:
			item.Detail += fmt.Sprintf(", %d refused", h.Refused)
		}
		section.Items, reached = append(section.Items, item), reached+int(min(h.Allowed, 1))
	}
	if section.Count = fmt.Sprint(reached, " allowed"); t.BytesUp+t.BytesDown > 0 {
		section.Count += fmt.Sprintf(", %s up, %s down", text.Size(t.BytesUp), text.Size(t.BytesDown))
	}
	return section
}

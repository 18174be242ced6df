// Package report says what held a session in, from its history alone.
//
// A claim is evidenced only by what the history shows was observed. Whether the history is
// genuine is for the caller to check: see [Builder.Damaged].
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/text"
)

// A Surface is one side of the boundary.
type Surface string

// The surfaces.
const (
	Isolation        Surface = "isolation"
	Egress           Surface = "egress"
	Credentials      Surface = "credentials"
	HostIntegrations Surface = "host-integrations"
	Approvals        Surface = "approvals"
	ToolCoverage     Surface = "tool-coverage"
)

// Surfaces lists them in a report's order.
func Surfaces() []Surface {
	return []Surface{Isolation, Egress, Credentials, HostIntegrations, Approvals, ToolCoverage}
}

// A State says how far a claim can be relied on.
type State string

// The states.
const (
	Evidenced State = "evidenced" // it was observed in this session
	Assumed   State = "assumed"   // it is meant to hold, and nothing recorded shows that
	Open      State = "open"      // it does not hold
)

// States lists them from the strongest to the weakest.
func States() []State { return []State{Evidenced, Assumed, Open} }

// A Claim is one line of a report. Its Evidence may hold text from the sandbox.
type Claim struct {
	Surface  Surface `json:"surface"`
	Claim    string  `json:"claim"`
	State    State   `json:"state"`
	Enforcer string  `json:"enforcer"`
	Evidence string  `json:"evidence"`
}

// A check makes a claim about one run.
type check struct {
	claim, enforcer string
	judge           func(view) finding
	needs           event.Class // the shortest-lived events that it is judged by
}

// A view is a run's facts, beside the events of the whole session.
type view struct {
	run
	*tally
}

// A finding without a state means that the claim does not apply.
type finding struct {
	state    State
	evidence string
}

func evidenced(format string, args ...any) finding {
	return finding{Evidenced, fmt.Sprintf(format, args...)}
}
func assumed(format string, args ...any) finding {
	return finding{Assumed, fmt.Sprintf(format, args...)}
}
func open(format string, args ...any) finding { return finding{Open, fmt.Sprintf(format, args...)} }

const (
	maxRuns     = 1000    // different ones; any more read as unobserved
	maxHeld     = 2 << 20 // bytes of their observations, likewise
	maxEvidence = 600     // characters
)

// A Builder makes the report of one session. The zero value is ready.
type Builder struct {
	tally
	earlier                      []run // no two alike
	current                      *run
	runs                         int
	seq                          int64
	held                         int  // bytes of the observations in earlier
	crowded                      bool // a run was left out of it
	gaps                         bool
	detailPruned, securityPruned bool
	damaged                      bool
}

// A run is what lies between one start and the next.
type run struct {
	Facts
	number   int
	inVM     bool
	observed event.Digest // of Facts, as recorded
	size     int          // likewise, if they are known
	known    bool         // they could be read
	ran      bool
	ended    bool
	loggedIn bool
	lost     bool // part of the terminal's output
}

// Add takes each of the session's events, in order. A gap in their numbers means that some were pruned.
func (b *Builder) Add(e event.Event) {
	b.gaps, b.seq = b.gaps || e.Seq != b.seq+1 || e.Kind == event.Prune, e.Seq
	if e.Kind == event.Prune && event.Class(e.Target) == event.Detail {
		b.detailPruned = true
	} else if e.Kind == event.Prune {
		b.securityPruned = true
	}
	if e.Kind == event.Start {
		if all := b.all(); len(all) > len(b.earlier) {
			b.earlier, b.held = all, b.held+b.current.size
		}
		b.runs++
		b.current = &run{number: b.runs, inVM: e.Backend == "vm"}
	}
	b.count(e)
	switch r := b.current; {
	case r == nil:
	case e.Kind == event.Exec:
		r.ran = true
	case e.Kind == event.End:
		r.ended = true
	case e.Kind == event.Boundary && e.Target == LoginTarget:
		r.loggedIn = true
	case e.Kind == event.Boundary && e.Target == SandboxTarget && r.observed == "":
		if r.Facts, r.known = decode(e.Observed); r.known {
			r.size = len(e.Observed)
		}
		r.observed = event.Sum([]byte(e.Observed))
	case e.Kind == event.Boundary && e.Target == TerminalTarget:
		r.lost = true
	}
}

// Damaged tells b that the history does not verify, and so is evidence of nothing.
func (b *Builder) Damaged() { b.damaged = true }

// all leaves out a run that failed before it had a command to hold in.
func (b *Builder) all() []run {
	r := b.current
	if r == nil || r.ended && !r.ran && !b.gaps || slices.ContainsFunc(b.earlier, r.isLike) {
		return b.earlier
	} else if len(b.earlier) == maxRuns || b.held+r.size > maxHeld {
		b.crowded = true
		return b.earlier
	}
	return append(slices.Clip(b.earlier), *r)
}

func (r *run) isLike(other run) bool {
	return r.observed == other.observed && r.inVM == other.inVM && r.lost == other.lost && r.ended == other.ended && r.loggedIn == other.loggedIn
}

// Claims returns the report, by surface. Of several runs, each claim shows the weakest.
func (b *Builder) Claims() (claims []Claim) {
	runs := b.all()
	if len(runs) == 0 {
		runs = []run{{}}
	}
	tables := [][]check{isolation(runs), egress(), credentials(), hostIntegrations(), approvals(), toolCoverage()}
	for i, surface := range Surfaces() {
		for _, c := range tables[i] {
			if f := b.weakest(c, runs); f.state != "" {
				claims = append(claims, Claim{surface, c.claim, f.state, c.enforcer, text.Shorten(f.evidence, maxEvidence)})
			}
		}
	}
	return claims
}

// weakest gives every way in which a claim is open, and otherwise the latest of the weakest findings.
func (b *Builder) weakest(c check, runs []run) finding {
	var worst State
	var reasons []string
	var first int
	differ := false
	for _, r := range runs {
		f := b.judge(c, r)
		order := cmp.Compare(slices.Index(States(), f.state), slices.Index(States(), worst))
		differ = differ || order != 0 && worst != "" && f.state != ""
		if order > 0 || order == 0 && worst != Open {
			worst, reasons, first = f.state, []string{f.evidence}, r.number
		} else if order == 0 && !slices.Contains(reasons, f.evidence) {
			reasons = append(reasons, f.evidence)
		}
	}
	evidence := strings.Join(reasons, "; ")
	if differ && len(reasons) == 1 {
		evidence = fmt.Sprintf("in run %d of %d: %s", first, b.runs, evidence)
	}
	return finding{worst, evidence}
}

// judge lets no claim be evidenced by a part of the story.
func (b *Builder) judge(c check, r run) finding {
	switch f := c.judge(view{r, &b.tally}); {
	case f.state == Open || f.state == "":
		return f
	case b.damaged:
		return assumed("the history does not verify")
	case b.crowded:
		return assumed("the session has too many different runs to judge each")
	case b.gaps && (c.needs == event.Detail || b.securityPruned || !b.detailPruned):
		return assumed("part of the history has been pruned")
	case !r.known:
		return assumed("the run recorded no observations")
	default:
		return f
	}
}

// list names a few.
func list(items []string) string {
	const few, longest = 4, 80
	short := slices.Clone(items)
	for i := range short[:min(len(short), few)] {
		short[i] = text.Abridge(short[i], longest)
	}
	return text.List(short, few)
}

// phrases joins those that are not empty.
func phrases(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "; ")
}

// naming is empty if items is.
func naming(lead string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return lead + " " + list(items)
}

package page

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/internal/report"
	"github.com/oxpen/oxpen/internal/story"
	"github.com/oxpen/oxpen/internal/text"
)

// The timeline has the first lines of each group, so that commands cannot crowd out a refusal.
const (
	maxRoutine = 3000
	maxOfGroup = 1000
)

// A group is what the timeline can be narrowed to.
type group string

const (
	routine   group = "routine"
	refusals  group = "refusals"
	approvals group = "approvals"
	files     group = "files"
	runs      group = "runs"
)

func groupOf(e event.Event) group {
	switch {
	case e.Kind == event.Approval:
		return approvals
	case e.Denied():
		return refusals
	case e.Kind == event.File:
		return files
	case e.Kind == event.Start || e.Kind == event.End || e.Kind == event.Apply || e.Kind == event.Alert || e.Kind == event.Limit:
		return runs
	}
	return routine
}

// moments has the times of events by their Seq.
type moments map[int64]time.Time

// events is what one pass over a session's events keeps.
type events struct {
	story.Teller
	report  report.Builder
	times   moments
	groups  map[int64]group
	omitted int
}

func readEvents(ctx context.Context, r *record.Record) (*events, error) {
	all, counts := &events{times: moments{}, groups: map[int64]group{}}, map[group]int{}
	for e, err := range r.After(0, record.Filter{Pieces: true}) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		all.report.Add(e)
		switch g, lines := groupOf(e), len(all.Lines); {
		case e.Kind == event.Recording:
		case g == routine && counts[g] >= maxRoutine || g != routine && counts[g] >= maxOfGroup:
			all.omitted++
		default:
			if all.Add(e); len(all.Lines) > lines {
				all.times[e.Seq], all.groups[e.Seq] = e.Time, g
				counts[g]++
			}
		}
	}
	return all, nil
}

func millis(c story.Clock, when time.Time) string { return fmt.Sprint(c.Elapsed(when).Milliseconds()) }

func (p *page) timeline(all *events, clock story.Clock) {
	p.put(`<div class="card timeline"><div class="tools scripted"><input id="search" type="search" placeholder="Search the events" aria-label="Search the events">` +
		`<select id="only" aria-label="Which events"><option value="">All</option><option>refusals</option><option>approvals</option><option>files</option></select></div><ol id="events">` + "\n")
	for _, l := range all.Lines {
		p.put(`<li data-at="%s" data-seq="%s" data-group="%s" class="%s"><time>%s</time><i>%s</i><span class="depth%s"><code>%s</code>`,
			millis(clock, l.Time), fmt.Sprint(l.Seq), string(all.groups[l.Seq]), string(l.Tone), story.Stopwatch(clock.Elapsed(l.Time)), l.Label, fmt.Sprint(l.Depth), brief(l.Text))
		if l.Result != "" {
			p.put(` <small class="%s">%s</small>`, map[bool]string{true: "warning"}[l.Failed], l.Result)
		}
		if l.Detail != "" && (l.Tone != story.Traffic || l.Failed) {
			p.put(`<br><small>%s</small>`, brief(l.Detail))
		}
		p.put("</span></li>\n")
	}
	if p.put("</ol>"); all.omitted > 0 {
		p.put(`<p class="notice">The page leaves out %s. A bundle has all.</p>`, text.Count(all.omitted, "later event"))
	}
	p.put("</div>")
}

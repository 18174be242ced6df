// Package page writes a session as one HTML file, for a pull request.
//
// The page loads nothing, and its own policy lets only its own script and styles run. All that comes
// from the session is escaped as text, and the terminal is drawn from frames, never from its sequences.
package page

import (
	"bufio"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html"
	"io"

	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/internal/report"
	"github.com/oxpen/oxpen/internal/story"
	"github.com/oxpen/oxpen/internal/text"
)

var (
	//go:embed page.css
	styles string
	//go:embed page.js
	script string
)

// markup is HTML of this package's own. Only a constant becomes it without a conversion.
type markup string

// A page needs no html/template, whose start would slow every command.
type page struct {
	out  *bufio.Writer
	size int
}

// put fills each %s of format with a text, escaped. An attribute that takes one must be in quotes, and be no URL.
func (p *page) put(format markup, texts ...string) {
	args := make([]any, len(texts))
	for i, s := range texts {
		args[i] = html.EscapeString(text.Safe(s))
	}
	n, _ := fmt.Fprintf(p.out, string(format), args...) // Flush reports
	p.size += n
}

// brief is for text that may be long.
func brief(s string) string {
	const longest = 300
	return text.Abridge(text.Safe(s), longest)
}

func hashOf(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Write says on the page what it has left out, and what it could not read of the recording and the files.
func Write(ctx context.Context, w io.Writer, r *record.Record) error {
	s := r.Story()
	s.Unverified = false // it is checked below
	clock, err := s.Clock()
	if err != nil {
		return err
	}
	events, err := readEvents(ctx, r)
	if err != nil {
		return err
	}
	summary, unread := s.Summarise(clock)
	p := &page{out: bufio.NewWriter(w)}
	p.put("<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n")
	fmt.Fprintf(p.out, `<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src %s; style-src %s; base-uri 'none'; form-action 'none'">`, hashOf(script), hashOf(styles))
	p.put(`<meta name="viewport" content="width=device-width, initial-scale=1"><title>oxpen session %s</title>`, brief(s.Name))
	fmt.Fprintf(p.out, "\n<style>%s</style></head><body>\n", styles)
	p.header(s.Name, summary)
	p.put("<main>")
	if _, err := r.Verify(""); err != nil {
		p.put(`<p class="notice refused">This history does not verify: %s</p>`, brief(err.Error()))
		events.report.Damaged()
	}
	if unread != nil {
		p.put(`<p class="notice refused">%s</p>`, brief(unread.Error()))
	}
	p.summary(summary, clock, events.times)
	p.put(`<section id="replay"><h2>Replay</h2><div class="stage">`)
	if err := p.player(ctx, s, clock, summary); err != nil {
		return err
	}
	p.timeline(events, clock)
	p.put("</div></section>\n")
	if err := p.changes(ctx, s); err != nil {
		return err
	}
	p.report(events.report.Claims())
	p.put(`</main><footer>Session <code>%s</code>, %s. Its chain ends in <code>%s</code>. A page proves nothing by itself: `+
		`<code>oxpen verify --head HASH</code> holds the session, or its bundle, against that.</footer>`, brief(r.ID), text.Count(int(r.Totals.Events), "event"), brief(string(r.Totals.Head)))
	fmt.Fprintf(p.out, "\n<script>%s</script></body></html>\n", script)
	return p.out.Flush()
}

func (p *page) header(name string, summary story.Summary) {
	p.put(`<header><div><h1><span class="minor">oxpen session</span> %s <span class="badge %s">%s</span></h1><code>$ %s</code></div>`,
		brief(name), string(summary.Outcome.Tone), summary.Outcome.Text, brief(summary.Command))
	p.put(`<nav><a href="#summary">Summary</a><a href="#replay">Replay</a><a href="#changes">Changes</a><a href="#report">Report</a></nav></header>` + "\n")
}

func (p *page) summary(summary story.Summary, clock story.Clock, times moments) {
	const listed = 100
	p.put(`<section id="summary"><dl class="facts">`)
	for _, f := range summary.Facts {
		p.put(`<div><dt>%s</dt><dd class="%s">%s</dd></div>`, f.Label, string(f.Tone), brief(f.Text))
	}
	p.put(`</dl><div class="cards">`)
	for _, s := range summary.Sections {
		p.put(`<div class="card"><h3>%s <span class="minor">%s</span></h3><ul>`, s.Title, s.Count)
		for _, item := range s.Items[:min(len(s.Items), listed)] {
			if when, ok := times[item.Seq]; ok {
				p.put(`<li data-at="%s" data-seq="%s" tabindex="0">`, millis(clock, when), fmt.Sprint(item.Seq))
			} else {
				p.put("<li>")
			}
			p.put(`<b class="%s">%s</b><span><code>%s</code> <small>%s</small></span></li>`, string(item.Tone), item.Mark, brief(item.Text), brief(item.Detail))
		}
		if s.Partial || len(s.Items) > listed {
			p.put(`<li class="minor">and more</li>`)
		} else if len(s.Items) == 0 {
			p.put(`<li class="minor">none</li>`)
		}
		p.put("</ul></div>\n")
	}
	p.put("</div></section>\n")
}

func (p *page) report(claims []report.Claim) {
	counts := map[report.State]int{}
	for _, c := range claims {
		counts[c.State]++
	}
	p.put(`<section id="report"><h2>Report</h2><p><span class="badge evidenced">%s evidenced</span> observed in this session `+
		`<span class="badge assumed">%s assumed</span> not observed <span class="badge open">%s open</span> does not hold</p><div class="card"><table class="claims">`,
		fmt.Sprint(counts[report.Evidenced]), fmt.Sprint(counts[report.Assumed]), fmt.Sprint(counts[report.Open]))
	var surface report.Surface
	for _, c := range claims {
		if c.Surface != surface {
			surface = c.Surface
			p.put(`<tr><th colspan="3">%s</th></tr>`, string(surface))
		}
		p.put(`<tr><td><span class="badge %[1]s">%[1]s</span></td><td>%[2]s<br><small>%s</small></td><td class="minor">%s</td></tr>`+"\n",
			string(c.State), c.Claim, text.Shorten(c.Evidence, 2000), c.Enforcer)
	}
	p.put("</table></div></section>\n")
}

package page

import (
	"context"
	"fmt"
	"io/fs"
	"strings"

	"github.com/oxpen/oxpen/internal/story"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/workspace"
)

const (
	maxFiles     = 500
	maxDiff      = 4 << 20 // bytes of the page; later files are only named
	maxFileLines = 3000
	maxLine      = 2000 // characters
	maxOpenLines = 400  // a longer file is folded at first
)

func (p *page) changes(ctx context.Context, s story.Session) error {
	changes, redacted, err := s.Changes(s.Totals.Events)
	p.put(`<section id="changes"><h2>Changes <span class="minor">%s</span></h2>`, text.Count(len(changes), "file"))
	if err != nil {
		p.put(`<p class="notice refused">%s</p>`, brief(err.Error()))
	}
	limit := p.size + maxDiff
	for _, c := range changes[:min(len(changes), maxFiles)] {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		p.file(c, redacted[c.Path], limit)
	}
	if len(changes) > maxFiles {
		p.put(`<p class="notice">The page leaves out %s. A bundle has all.</p>`, text.Count(len(changes)-maxFiles, "more file"))
	}
	p.put("</section>\n")
	return nil
}

func modeNote(c workspace.Change) string {
	switch before, after := c.Sides(); {
	case after.Mode.Type() == fs.ModeSymlink:
		return "link"
	case after.Mode&0o100 != 0 && before.Mode&0o100 == 0:
		return "made executable"
	case after.Path != "" && after.Mode&0o100 == 0 && before.Mode&0o100 != 0:
		return "no longer executable"
	}
	return ""
}

func (p *page) file(c workspace.Change, redacted bool, limit int) {
	var hunks []workspace.Hunk
	note, lines, signs := "The diff is too long for the page, which leaves out this file's. A bundle has it.", 0, map[byte]int{}
	if p.size < limit {
		var binary bool
		var err error
		if hunks, binary, err = c.Hunks(); err != nil {
			note = brief(err.Error())
		} else if note = ""; binary {
			note = "It is binary."
		}
	}
	for _, h := range hunks {
		for _, line := range h.Lines {
			signs[line[0]]++
			lines++
		}
	}
	if lines <= maxOpenLines {
		p.put(`<details class="card file" open>`)
	} else {
		p.put(`<details class="card file">`)
	}
	p.put(`<summary><b class="%s">%s</b> <code>%s</code> <small>%s</small>`, string(story.ToneOf(c.Status())), string(rune(c.Status())), brief(c.Path), modeNote(c))
	if lines > 0 {
		p.put(`<span class="counts"><span class="good">+%s</span> <span class="refused">−%s</span></span>`, fmt.Sprint(signs['+']), fmt.Sprint(signs['-']))
	}
	if p.put("</summary>"); redacted {
		p.put(`<p class="notice">%s</p>`, story.Inexact)
	}
	p.put(`<table class="diff">`)
	if left := lines - p.hunks(hunks, limit); left > 0 {
		note = fmt.Sprintf("The page leaves out %s. A bundle has all.", text.Count(left, "more line"))
	}
	if p.put("</table>"); note != "" {
		p.put(`<p class="notice">%s</p>`, note)
	}
	p.put("</details>\n")
}

// hunks returns how many lines it had room for.
func (p *page) hunks(hunks []workspace.Hunk, limit int) (shown int) {
	for i, h := range hunks {
		if i > 0 {
			p.put(`<tr class="gap"><td colspan="3">⋯</td></tr>`)
		}
		oldLine, newLine := h.OldLine, h.NewLine
		for _, line := range h.Lines {
			if shown == maxFileLines || p.size >= limit {
				return shown
			}
			class, before, after := "", "", ""
			if line[0] != '+' {
				class, before, oldLine = "removed", fmt.Sprint(oldLine), oldLine+1
			}
			if line[0] != '-' {
				class, after, newLine = map[byte]string{'+': "added"}[line[0]], fmt.Sprint(newLine), newLine+1
			}
			content := strings.ReplaceAll(strings.TrimSuffix(strings.TrimSuffix(line[1:], "\r\n"), "\n"), "\t", "    ")
			p.put(`<tr class="%s"><td>%s</td><td>%s</td><td>%s</td></tr>`+"\n", class, before, after, text.Shorten(content, maxLine))
			shown++
		}
	}
	return shown
}

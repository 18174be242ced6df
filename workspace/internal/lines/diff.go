// Package lines compares and merges texts line by line.
//
// A line keeps its ending, so joining the lines gives back the very bytes.
package lines

import (
	"slices"
	"sort"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// Split cuts a text after each line feed.
func Split(text string) []string {
	return slices.AppendSeq(make([]string, 0, strings.Count(text, "\n")+1), strings.Lines(text))
}

// A Range is the lines from Start up to End, counted from 0.
type Range struct{ Start, End int }

// Len counts the lines.
func (r Range) Len() int { return r.End - r.Start }

// Of returns the range's lines.
func (r Range) Of(lines []string) []string { return lines[r.Start:r.End] }

// An Edit puts some lines of the new text in the place of some of the old.
type Edit struct{ Old, New Range }

// Diff lists the edits that turn a into b, in order. No two touch.
func Diff(a, b []string) []Edit {
	d := differ{a: a, b: b}
	d.compare(Edit{Range{0, len(a)}, Range{0, len(b)}}, 0)
	return d.edits
}

type differ struct {
	a, b  []string
	edits []Edit
}

// maxRounds bounds how often a line is looked at. What is left then is one edit.
const maxRounds = 24

// compare first ties the texts together at lines that each has once. That is quick, and keeps
// blank lines and braces from being taken for the same. Myers's search does what lies between.
func (d *differ) compare(e Edit, round int) {
	for e.Old.Len() > 0 && e.New.Len() > 0 && d.a[e.Old.Start] == d.b[e.New.Start] {
		e.Old.Start, e.New.Start = e.Old.Start+1, e.New.Start+1
	}
	for e.Old.Len() > 0 && e.New.Len() > 0 && d.a[e.Old.End-1] == d.b[e.New.End-1] {
		e.Old.End, e.New.End = e.Old.End-1, e.New.End-1
	}
	var parts []Edit
	if e.Old.Len() > 0 && e.New.Len() > 0 && round < maxRounds {
		if parts = d.betweenAnchors(e); parts == nil {
			// The search gives up early on a long way, and the next round takes up the rest.
			for _, part := range lcs.DiffLines(e.Old.Of(d.a), e.New.Of(d.b)) {
				parts = append(parts, Edit{Range{e.Old.Start + part.Start, e.Old.Start + part.End}, Range{e.New.Start + part.ReplStart, e.New.Start + part.ReplEnd}})
			}
		}
	}
	if len(parts) == 0 || parts[0] == e {
		d.add(e)
		return
	}
	for _, part := range parts {
		d.compare(part, round+1)
	}
}

func (d *differ) add(e Edit) {
	if n := len(d.edits); n > 0 && d.edits[n-1].Old.End == e.Old.Start {
		d.edits[n-1].Old.End, d.edits[n-1].New.End = e.Old.End, e.New.End
	} else if e.Old.Len()+e.New.Len() > 0 {
		d.edits = append(d.edits, e)
	}
}

// betweenAnchors cuts e at the longest run of lines that are unique, and in one order, on both sides.
func (d *differ) betweenAnchors(e Edit) (parts []Edit) {
	type seen struct{ inA, inB, atB int32 }
	counts := make(map[string]seen, e.Old.Len())
	for _, line := range e.Old.Of(d.a) {
		counts[line] = seen{inA: counts[line].inA + 1}
	}
	for j, line := range e.New.Of(d.b) {
		if s, ok := counts[line]; ok {
			counts[line] = seen{s.inA, s.inB + 1, int32(e.New.Start + j)}
		}
	}
	type anchor struct{ a, b, previous int }
	var anchors []anchor
	var tails []int // for each length, the anchor that ends such a run the earliest
	for i, line := range e.Old.Of(d.a) {
		if s := counts[line]; s.inA == 1 && s.inB == 1 {
			next := anchor{e.Old.Start + i, int(s.atB), -1}
			length := sort.Search(len(tails), func(k int) bool { return anchors[tails[k]].b > next.b })
			if length > 0 {
				next.previous = tails[length-1]
			}
			if anchors = append(anchors, next); length == len(tails) {
				tails = append(tails, 0)
			}
			tails[length] = len(anchors) - 1
		}
	}
	if len(tails) == 0 {
		return nil
	}
	for k := tails[len(tails)-1]; k >= 0; k = anchors[k].previous {
		at := anchors[k]
		if rest := (Edit{Range{at.a + 1, e.Old.End}, Range{at.b + 1, e.New.End}}); rest.Old.Len()+rest.New.Len() > 0 {
			parts = append(parts, rest)
		}
		e.Old.End, e.New.End = at.a, at.b
	}
	parts = append(parts, e)
	slices.Reverse(parts)
	return parts
}

// A Hunk is some edits that lie close together, with the lines around them.
type Hunk struct {
	Edit
	Edits []Edit
}

// Hunks groups the edits of an old text of that many lines, as a patch does.
func Hunks(edits []Edit, oldLines int) (hunks []Hunk) {
	const context = 3
	for len(edits) > 0 {
		n := 1
		for n < len(edits) && edits[n].Old.Start-edits[n-1].Old.End <= 2*context {
			n++
		}
		first, last := edits[0], edits[n-1]
		before, after := min(first.Old.Start, context), min(oldLines-last.Old.End, context)
		hunks = append(hunks, Hunk{Edit{Range{first.Old.Start - before, last.Old.End + after}, Range{first.New.Start - before, last.New.End + after}}, edits[:n]})
		edits = edits[n:]
	}
	return hunks
}

// Each calls f with the hunk's lines in the order of a patch, each with ' ', '-' or '+'.
func (h Hunk) Each(a, b []string, f func(sign byte, line string)) {
	all := func(sign byte, lines []string) {
		for _, line := range lines {
			f(sign, line)
		}
	}
	at := h.Old.Start
	for _, e := range h.Edits {
		all(' ', a[at:e.Old.Start])
		all('-', e.Old.Of(a))
		all('+', e.New.Of(b))
		at = e.Old.End
	}
	all(' ', a[at:h.Old.End])
}

// Patch returns a with some of the edits that lead to b.
func Patch(a, b []string, edits []Edit) string {
	return strings.Join(patched(a, b, Range{0, len(a)}, edits), "")
}

func patched(a, b []string, within Range, edits []Edit) (out []string) {
	at := within.Start
	for _, e := range edits {
		out, at = append(append(out, a[at:e.Old.Start]...), e.New.Of(b)...), e.Old.End
	}
	return append(out, a[at:within.End]...)
}

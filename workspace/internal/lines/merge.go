package lines

import (
	"slices"
	"strings"
)

// A Side is one of two texts that were made from the same base.
type Side struct{ Label, Text string }

// Merge makes the edits of both sides. Where they cannot both be made, it writes the two
// versions between git's markers, and counts a conflict.
//
// Unlike git, it merges edits to neighbouring lines.
func Merge(base string, ours, theirs Side) (merged string, conflicts int) {
	m := merger{base: Split(base), text: [2][]string{Split(ours.Text), Split(theirs.Text)}}
	rest := [2][]Edit{Diff(m.base, m.text[0]), Diff(m.base, m.text[1])}
	var out strings.Builder
	write := func(lines []string) {
		for _, line := range lines {
			out.WriteString(line)
		}
	}
	at := 0
	for len(rest[0])+len(rest[1]) > 0 {
		span, edits := m.next(&rest)
		write(m.base[at:span.Start])
		at = span.End
		a, b := patched(m.base, m.text[0], span, edits[0]), patched(m.base, m.text[1], span, edits[1])
		switch {
		case len(edits[0]) == 0:
			write(b)
		case len(edits[1]) == 0 || slices.Equal(a, b):
			write(a)
		default:
			conflicts++
			write(marked(a, b, ours, theirs))
		}
	}
	write(m.base[at:])
	return out.String(), conflicts
}

type merger struct {
	base []string
	text [2][]string
}

// next takes the first edit from rest, with all those that cannot be made apart from it.
func (m merger) next(rest *[2][]Edit) (span Range, edits [2][]Edit) {
	side := 0
	if len(rest[0]) == 0 || len(rest[1]) > 0 && before(rest[1][0].Old, rest[0][0].Old) {
		side = 1
	}
	span = rest[side][0].Old
	for side >= 0 {
		e := rest[side][0]
		rest[side], edits[side], span.End = rest[side][1:], append(edits[side], e), max(span.End, e.Old.End)
		side = slices.IndexFunc([]int{0, 1}, func(s int) bool {
			other := edits[1-s]
			return len(rest[s]) > 0 && len(other) > 0 && m.clash(1-s, other[len(other)-1], rest[s][0])
		})
	}
	return span, edits
}

func before(a, b Range) bool { return a.Start < b.Start || a.Start == b.Start && a.End < b.End }

// clash takes an edit of one side, and one of the other that does not come before it.
func (m merger) clash(side int, first, second Edit) bool {
	if second.Old.Start != first.Old.End {
		return second.Old.Start < first.Old.End
	}
	added, others := first.New.Of(m.text[side]), second.New.Of(m.text[1-side])
	if first.Old.Len()+second.Old.Len() == 0 || len(added) > 0 && !strings.HasSuffix(added[len(added)-1], "\n") {
		return true // they have no order, or two lines would become one
	}
	// Both may have made the same edit, and it must not be made twice.
	shares := func(a, b []string) bool {
		has := make(map[string]bool, len(a))
		for _, line := range a {
			has[line] = true
		}
		return slices.ContainsFunc(b, func(line string) bool { return has[line] })
	}
	return shares(added, others) || shares(first.Old.Of(m.base), second.Old.Of(m.base))
}

// marked leaves what both versions begin and end with outside the markers.
func marked(a, b []string, ours, theirs Side) []string {
	end := "\n"
	if first, _, _ := strings.Cut(ours.Text, "\n"); strings.HasSuffix(first, "\r") {
		end = "\r\n"
	}
	head, tail := 0, 0
	for head < min(len(a), len(b)) && a[head] == b[head] {
		head++
	}
	for head+tail < min(len(a), len(b)) && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	middle := func(lines []string) []string {
		if lines = slices.Clone(lines[head : len(lines)-tail]); len(lines) > 0 && !strings.HasSuffix(lines[len(lines)-1], "\n") {
			lines[len(lines)-1] += end
		}
		return lines
	}
	return slices.Concat(a[:head], []string{"<<<<<<< " + ours.Label + end}, middle(a), []string{"=======" + end},
		middle(b), []string{">>>>>>> " + theirs.Label + end}, a[len(a)-tail:])
}

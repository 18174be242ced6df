package lines

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// text writes each word on a line. A word that ends in ! has no line ending.
func text(words string) (out string) {
	for word := range strings.FieldsSeq(words) {
		out += strings.Replace(word+"\n", "!\n", "", 1)
	}
	return out
}

func TestMerge(t *testing.T) {
	for _, c := range []struct{ name, base, ours, theirs, want string }{
		{"apart", "a b c d", "A b c d", "a b c D", "A b c D"},
		{"neighbours", "a b c d", "a B c d", "a b C d", "a B C d"},
		{"an insertion beside an edit", "a b c", "a B c", "a b x c", "a B x c"},
		{"an insertion before an edit", "a b c", "a B c", "a x b c", "a x B c"},
		{"the same edit", "a b c d", "a B c D", "a B c d", "a B c D"},
		{"a deletion beside an edit", "a b c", "a c", "a b C", "a C"},
		{"no last line ending", "a b c!", "A b c!", "a b C!", "A b C!"},
		{"one line", "a b c", "a X c", "a Y c", "a < X = Y > c"},
		{"two insertions", "a b", "a x b", "a y b", "a < x = y > b"},
		{"an edit of a deleted line", "a b c", "a c", "a B c", "a < = B > c"},
		{"an insertion in a rewritten block", "a b c d", "a X d", "a b y c d", "a < X = b y c > d"},
		{"half the same edit", "a b c", "a B y c", "a b y c", "a < B = b > y c"},
		{"lines that would be joined", "a b", "a B!", "a b c", "a < B = b c >"},
		{"both new", "", "a x", "a y", "a < x = y >"},
	} {
		want := strings.NewReplacer("<", "<<<<<<< ours", "=", "=======", ">", ">>>>>>> theirs").Replace(text(c.want))
		for _, end := range []string{"\n", "\r\n"} {
			as := func(s string) string { return strings.ReplaceAll(s, "\n", end) }
			got, conflicts := Merge(as(text(c.base)), Side{"ours", as(text(c.ours))}, Side{"theirs", as(text(c.theirs))})
			if got != as(want) || conflicts != strings.Count(c.want, "<") {
				t.Errorf("%s: %q with %d conflicts, want %q", c.name, got, conflicts, as(want))
			}
		}
	}
}

// mutate adds lines that nothing else has, and deletes some.
func mutate(r *rand.Rand, lines []string, tag string, edits int) []string {
	lines = slices.Clone(lines)
	for i := range edits {
		at := r.IntN(len(lines) + 1)
		var added []string
		for j := range r.IntN(3) {
			added = append(added, fmt.Sprintln(tag, i, j))
		}
		lines = slices.Replace(lines, at, min(at+r.IntN(3), len(lines)), added...)
	}
	return lines
}

func TestRandomTexts(t *testing.T) {
	clean := 0
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 0))
		var base []string
		for range r.IntN(60) {
			base = append(base, fmt.Sprintln(r.IntN(2+int(seed%50)))) // few different lines make the search work
		}
		ours, theirs := mutate(r, base, "ours", r.IntN(5)), mutate(r, base, "theirs", r.IntN(5))
		join := func(lines []string) string { return strings.Join(lines, "") }
		edits := Diff(base, ours)
		var old, changed []string
		for _, h := range Hunks(edits, len(base)) {
			old, changed = nil, nil
			h.Each(base, ours, func(sign byte, line string) {
				if sign != '+' {
					old = append(old, line)
				}
				if sign != '-' {
					changed = append(changed, line)
				}
			})
			if !slices.Equal(old, h.Old.Of(base)) || !slices.Equal(changed, h.New.Of(ours)) {
				t.Fatalf("seed %d: the hunk %v has %q and %q", seed, h, old, changed)
			}
		}
		if got := Patch(base, ours, edits); got != join(ours) {
			t.Fatalf("seed %d: the edits give %q, want %q", seed, got, join(ours))
		}
		merged, conflicts := Merge(join(base), Side{"a", join(ours)}, Side{"b", join(theirs)})
		for _, line := range slices.Concat(ours, theirs) {
			if strings.Contains(line, " ") && strings.Count(merged, line) != 1 {
				t.Fatalf("seed %d: %q is not once in %q", seed, line, merged)
			}
		}
		swapped, n := Merge(join(base), Side{"b", join(theirs)}, Side{"a", join(ours)})
		if n != conflicts || n == 0 && swapped != merged {
			t.Fatalf("seed %d: the order of the sides matters: %q and %q", seed, merged, swapped)
		} else if n == 0 {
			clean++
		}
	}
	if clean < 1500 {
		t.Errorf("only %d merges were clean", clean)
	}
}

func TestManyEditsAmongRepeatedLinesStaySmall(t *testing.T) {
	var a, b []string
	for i := range 4000 {
		if a, b = append(a, fmt.Sprintln(i%7)), append(b, fmt.Sprintln(i%7)); i%20 == 0 {
			b[i] = "changed\n"
		}
	}
	removed := 0
	for _, e := range Diff(a, b) {
		removed += e.Old.Len()
	}
	if removed != 200 {
		t.Errorf("%d lines are removed, want 200", removed)
	}
}

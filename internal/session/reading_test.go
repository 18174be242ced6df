package session

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestKeptAnswersShareOneLimit(t *testing.T) {
	const most = 100_000
	dir := filepath.Join(t.TempDir(), "answers")
	write := func(d *draft, size int) *draft {
		if n, err := d.Write(make([]byte, size)); n != size || err != nil {
			t.Fatal(n, err)
		}
		return d
	}
	keep := func(name string, d *draft) { d.finish(filepath.Join(dir, name), true) }
	keep("first", write(newDraft(dir, most), 60_000))
	keep("large", write(newDraft(dir, most), 60_000))
	one, other := newDraft(dir, most), newDraft(dir, most)
	keep("one", write(one, 30_000))
	keep("other", write(other, 30_000))
	if got, _ := filepath.Glob(dir + "/*"); !slices.Equal(got, []string{dir + "/first", dir + "/one"}) {
		t.Errorf("it kept %v", got)
	}
}

package workspace

import (
	"cmp"
	"hash/maphash"
	"path"
	"slices"
	"strings"
)

// Files that are not the same are compared only while there are few, and they are small.
const (
	maxRenamePairs = 250_000
	maxRenameSize  = 1 << 20
)

// Paired is Files with each deletion and addition that make a rename as one change.
// That is so if the files are the same, or share half their lines.
func (c *Changes) Paired() []Change { return paired(c.Files) }

func paired(files []Change) []Change {
	var gone, made []Change
	for _, f := range files {
		if f.Status() == Deleted && f.before.mode.IsRegular() && f.before.size > 0 {
			gone = append(gone, f)
		} else if f.Status() == Added && f.after.mode.IsRegular() && f.after.size > 0 {
			made = append(made, f)
		}
	}
	r := renames{map[string]Change{}, map[string]bool{}}
	r.exact(gone, made)
	r.similar(slices.DeleteFunc(gone, r.used), slices.DeleteFunc(made, r.used))
	var out []Change
	for _, f := range files {
		if old, ok := r.sources[f.Path]; ok {
			f.from, f.before = old.Path, old.before
		} else if r.used(f) {
			continue
		}
		out = append(out, f)
	}
	return out
}

type renames struct {
	sources map[string]Change // by the new path
	taken   map[string]bool
}

func (r renames) used(f Change) bool { return r.taken[f.Path] }

func (r renames) pair(old, next Change) {
	r.sources[next.Path], r.taken[old.Path], r.taken[next.Path] = old, true, true
}

// exact tries files of the same name first, since folders are what is mostly renamed.
func (r renames) exact(gone, made []Change) {
	type key struct {
		size int64
		name string
	}
	const maxTries = 16
	for _, name := range []func(string) string{path.Base, func(string) string { return "" }} {
		candidates := map[key][]Change{}
		for _, old := range slices.DeleteFunc(slices.Clone(gone), r.used) {
			k := key{old.before.size, name(old.Path)}
			candidates[k] = append(candidates[k], old)
		}
		for _, next := range made {
			k := key{next.after.size, name(next.Path)}
			for i, old := range candidates[k][:min(len(candidates[k]), maxTries)] {
				if r.used(next) {
					break
				} else if same, _ := old.before.sameContent(next.after); same { // one that cannot be read is no rename
					r.pair(old, next)
					candidates[k] = slices.Delete(candidates[k], i, i+1)
				}
			}
		}
	}
}

func (r renames) similar(gone, made []Change) {
	if pairs := len(gone) * len(made); pairs == 0 || pairs > maxRenamePairs {
		return
	}
	seed := maphash.MakeSeed()
	hashes := func(v version) (sums []uint64) {
		if v.size > maxRenameSize {
			return nil
		}
		if data, ok, _ := v.text(); ok {
			for line := range strings.Lines(data) {
				if line = strings.TrimSpace(line); line != "" {
					sums = append(sums, maphash.String(seed, line))
				}
			}
		}
		slices.Sort(sums)
		return sums
	}
	type match struct {
		old, next Change
		share     float64
	}
	var matches []match
	olds := make([][]uint64, len(gone))
	for i, old := range gone {
		olds[i] = hashes(old.before)
	}
	for _, next := range made {
		sums := hashes(next.after)
		for i, old := range gone {
			if most := max(len(sums), len(olds[i])); most > 0 && 2*min(len(sums), len(olds[i])) >= most {
				if n := shared(sums, olds[i]); 2*n >= most {
					matches = append(matches, match{old, next, float64(n) / float64(most)})
				}
			}
		}
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(b.share, a.share) })
	for _, m := range matches {
		if !r.used(m.old) && !r.used(m.next) {
			r.pair(m.old, m.next)
		}
	}
}

// shared counts what two sorted lists both have.
func shared(a, b []uint64) (n int) {
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0] < b[0]:
			a = a[1:]
		case a[0] > b[0]:
			b = b[1:]
		default:
			n, a, b = n+1, a[1:], b[1:]
		}
	}
	return n
}

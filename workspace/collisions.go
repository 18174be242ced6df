package workspace

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/oxpen/oxpen/internal/disk"
)

const renameOne = "; rename one of them in the session"

// collision says why a checkout that takes several names for one cannot get name, if so.
// A name that is on its way out is free, so that a rename may change only the case.
func (m *merge) collision(name, leaving string) string {
	spell := m.onto.spelling
	if spell == nil {
		return ""
	} else if runtime.GOOS == "darwin" && !utf8.ValidString(name) {
		return "its name is not UTF-8, which macOS requires; rename it in the session"
	}
	for _, part := range append(disk.Parents(name), name) {
		if other, taken := m.claimed[spell(part)]; taken && other != part {
			return alike(part, name, other+", which the session has too") + renameOne
		}
		twin, err := m.onto.twin(part)
		switch {
		case errors.Is(err, errAlias):
			return alike(part, name, "another that it has") + "; rename it in the session"
		case err != nil:
			return err.Error()
		case twin == "" || twin == leaving || m.deleted[twin] || m.emptied[twin]:
			continue
		}
		why := alike(part, name, twin)
		if v, _ := m.onto.stat(twin); !v.isDir() || !m.loses(twin) {
			return why + "; rename it in the session"
		} else if stays, err := m.survivor(v); err != nil {
			return err.Error()
		} else if stays != "" {
			return why + ", which holds " + stays + "; move that away, or rename the folder in the checkout first"
		}
	}
	return ""
}

func alike(part, name, other string) string {
	if part == name {
		part = "it"
	}
	return fmt.Sprintf("the checkout's file system cannot tell %s from %s", part, other)
}

// loses reports whether the merge takes a folder away, or something from it. One that it leaves alone is the user's.
func (m *merge) loses(dir string) bool {
	if slices.ContainsFunc(m.goneDirs, func(v version) bool { return v.name == dir }) {
		return true
	}
	return slices.ContainsFunc(m.edits, func(e Change) bool { return !e.after.exists() && disk.Within(e.Path, dir) })
}

// claim notes that the checkout is to have name.
func (m *merge) claim(name string) {
	if spell := m.onto.spelling; spell != nil {
		for _, part := range append(disk.Parents(name), name) {
			m.claimed[spell(part)] = part
		}
	}
}

// collisionIn checks the edits of one change, of which a removal comes first.
func (m *merge) collisionIn(edits []Change) string {
	leaving := ""
	for _, e := range edits {
		if !e.after.exists() {
			leaving = e.Path
		} else if why := m.collision(e.Path, leaving); why != "" {
			return why
		}
	}
	return ""
}

// committedTwins finds the paths that a commit adds, and that git could not check out here beside another.
// It would write one over the other, or through it if that is a link.
func (w weigher) committedTwins(a *arrival) map[string]string {
	found := map[string]string{}
	if w.spelling == nil {
		return found
	}
	removed, brought := map[string]bool{}, map[string]string{}
	for _, change := range a.changes() {
		if name := path.Join(a.repo, change.Path); change.To.ID == "" {
			for _, part := range append(disk.Parents(name), name) {
				removed[part] = true
			}
		}
	}
	for _, change := range a.changes() {
		name := path.Join(a.repo, change.Path)
		if change.From.ID != "" || change.To.ID == "" {
			continue
		}
		for _, part := range append(disk.Parents(name), name) {
			other := brought[w.spelling(part)]
			if other == "" || other == part {
				other, _ = w.base.twin(part) // one that cannot be read is none
			}
			// A name that a commit removes and the session lacks was renamed.
			renamed := func(name string) bool { return removed[name] && w.lacks(name) }
			if other != "" && !renamed(part) && !renamed(other) {
				found[name] = "git cannot check it out here beside " + other
			}
			brought[w.spelling(part)] = part
		}
	}
	return found
}

func (w weigher) lacks(name string) bool {
	v, err := w.lookUp(name)
	return err == nil && !v.exists()
}

// respelled returns the path in some trees, the upper first, that name would lead to if they were the checkout.
func (w weigher) respelled(name string, trees ...*tree) string {
	if w.spelling == nil {
		return name
	}
	found := "."
	for base := range strings.SplitSeq(name, "/") {
		found = path.Join(found, base)
		for _, t := range trees {
			if v, _, _ := t.lookUp(found); v.exists() && !v.isWhiteout() {
				break
			} else if twin, _ := t.twin(found); twin != "" {
				if v, _, _ = t.lookUp(twin); !v.isWhiteout() {
					found = twin
					break
				}
			}
		}
	}
	return found
}

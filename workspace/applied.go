package workspace

import (
	"crypto/rand"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// An applied is what an apply left at a path. The zero value is a deletion.
type applied struct {
	Copy string // in the session's folder, because a later run may change the file again
	Mode fs.FileMode
	Size int64
}

const appliedDir = "applied"

func (a applied) in(kept *tree) version {
	if a.Copy == "" {
		return version{}
	}
	return version{kept, a.Copy, a.Mode, a.Size}
}

// keep copies what is about to be applied.
func (c *Changes) keep() (map[string]applied, error) {
	if err := c.kept.MkdirAll(appliedDir, 0o700); err != nil {
		return nil, err
	}
	kept, copies := map[string]applied{}, []string{appliedDir}
	for _, f := range c.Files {
		var a applied
		if f.after.exists() {
			a = applied{path.Join(appliedDir, rand.Text()), f.after.mode, f.after.size}
			copies = append(copies, a.Copy)
			if err := f.after.copyTo(c.kept, a.Copy); err != nil {
				return nil, err
			}
		}
		kept[f.Path] = a
	}
	return kept, c.kept.syncAll(copies)
}

func (c *Changes) recordApplied(kept map[string]applied) error {
	s := c.session
	earlier := s.rec
	s.rec.Applied, s.rec.AppliedDirs = map[string]applied{}, map[string]bool{}
	maps.Copy(s.rec.Applied, earlier.Applied)
	maps.Copy(s.rec.Applied, kept)
	maps.Copy(s.rec.AppliedDirs, earlier.AppliedDirs)
	for i, dir := range slices.Concat(c.newDirs, c.goneDirs) {
		s.rec.AppliedDirs[dir.name] = i < len(c.newDirs)
	}
	err := s.save(true)
	if err != nil {
		s.rec = earlier
	}
	return err
}

// subtractApplied makes the last apply of a path, and not the base, what its change starts from.
func (c *Changes) subtractApplied() error {
	applied := c.session.rec.Applied
	latest := map[string]version{}
	c.Files = slices.DeleteFunc(c.Files, func(f Change) bool {
		_, ok := applied[f.Path]
		if ok {
			latest[f.Path], c.settled = f.after, append(c.settled, f)
		}
		return ok
	})
	for _, name := range slices.Sorted(maps.Keys(applied)) {
		after, changed := latest[name]
		if !changed {
			// Since that apply, the session has gone back to what the base has.
			v, _, err := c.base.lookUp(name)
			if after = fileOnly(v); err != nil {
				return err
			}
		}
		if c.refusal(name, false) != "" {
			continue
		}
		if err := c.add(Change{name, applied[name].in(c.kept), after}); err != nil {
			return err
		}
	}
	return nil
}

// IncludeReverted adds to Files the changes that were applied, but that the checkout has since lost, as by
// `git checkout .`. They are left out otherwise, because the user may have meant that.
func (c *Changes) IncludeReverted() error {
	if len(c.settled) == 0 {
		return nil
	}
	host, err := openTree(c.session.rec.Root, false)
	if err != nil {
		return err
	}
	pending := len(c.Files)
	for _, f := range c.settled {
		_, listed := slices.BinarySearchFunc(c.Files[:pending], f, byPath)
		// A file that cannot be compared has not gone back to the base.
		now, _, _ := host.lookUp(f.Path)
		if same, _ := fileOnly(now).equal(f.before); same && !listed {
			c.Files = append(c.Files, f)
		}
	}
	slices.SortFunc(c.Files, byPath)
	return host.close()
}

// subtractAppliedDirs is subtractApplied for folders.
func (c *Changes) subtractAppliedDirs() error {
	applied, changed := c.session.rec.AppliedDirs, map[string]bool{}
	done := func(made bool) func(version) bool {
		return func(dir version) bool {
			was, ok := applied[dir.name]
			changed[dir.name] = true
			return ok && was == made
		}
	}
	c.newDirs, c.goneDirs = slices.DeleteFunc(c.newDirs, done(true)), slices.DeleteFunc(c.goneDirs, done(false))
	for name, made := range applied {
		if changed[name] {
			continue
		}
		switch dir, _, err := c.base.lookUp(name); {
		case err != nil:
			return err
		case made && !dir.isDir():
			c.goneDirs = append(c.goneDirs, version{name: name})
		case !made && dir.isDir():
			c.newDirs = append(c.newDirs, dir)
		}
	}
	slices.SortFunc(c.newDirs, func(a, b version) int { return strings.Compare(a.name, b.name) })
	return nil
}

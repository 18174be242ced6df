package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/workspace/internal/ignore"
)

// A Status says what became of a file, with git's letter for it.
type Status byte

// The statuses of a Change.
const (
	Added    Status = 'A'
	Modified Status = 'M'
	Deleted  Status = 'D'
)

// A Change is a file or link that differs from what the checkout last had of it.
type Change struct {
	Path          string // from the workspace's root; any bytes
	before, after version
}

// Status says which kind of change c is.
func (c Change) Status() Status {
	switch {
	case !c.before.exists():
		return Added
	case !c.after.exists():
		return Deleted
	}
	return Modified
}

// Permissions gives the file's before and after. A side that is no regular file has none.
func (c Change) Permissions() (before, after fs.FileMode) {
	of := func(v version) fs.FileMode {
		if v.isLink() {
			return 0
		}
		return v.mode.Perm()
	}
	return of(c.before), of(c.after)
}

func byPath(a, b Change) int { return strings.Compare(a.Path, b.Path) }

// A Skip is something in a session that apply never brings home.
type Skip struct {
	Path, Reason string
	Empty        bool // it holds no data, so nothing is lost with it
}

// Changes are a session's work that is not yet applied. Close them after use.
type Changes struct {
	Files   []Change // sorted
	Ignored []string // changed paths that the base's ignore rules cover
	Skipped []Skip

	session           *Session
	upper, base, kept *tree
	newDirs, goneDirs []version // parents first
	settled           []Change  // from the base, of the paths that were applied
}

// maxDepth is the deepest folder that is searched for changes.
const maxDepth = 200

// Changes compares the session with its base, and with what has been applied since.
func (s *Session) Changes() (_ *Changes, err error) {
	c := &Changes{session: s}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("reading the changes of session %s: %w", s, err), c.Close())
		}
	}()
	if c.upper, err = openTree(s.upper(), s.lock != nil || s.State() != Running); err != nil {
		return nil, err
	}
	if c.base, err = openTree(s.shelf.layers().Root(s.rec.Tree), false); err != nil {
		return nil, err
	}
	if c.kept, err = openTree(s.dir, true); err != nil {
		return nil, err
	}
	root := func(t *tree) version { return version{tree: t, name: ".", mode: fs.ModeDir | 0o700} }
	if err := c.compareDir(".", root(c.base), root(c.upper), scope{opaque: s.rec.Plain}); err != nil {
		return nil, err
	}
	if err := errors.Join(c.subtractApplied(), c.subtractAppliedDirs()); err != nil {
		return nil, err
	}
	slices.SortFunc(c.Files, byPath)
	return c, nil
}

// Close releases the session's folders.
func (c *Changes) Close() (err error) {
	for _, t := range []*tree{c.upper, c.base, c.kept} {
		if t != nil {
			err = errors.Join(err, t.close())
		}
	}
	return err
}

// Only narrows c to the given paths and what lies beneath them. "." is the root.
func (c *Changes) Only(paths []string) {
	outside := func(name string) bool {
		return !slices.ContainsFunc(paths, func(dir string) bool { return dir == "." || disk.Within(name, dir) })
	}
	c.Files = slices.DeleteFunc(c.Files, func(f Change) bool { return outside(f.Path) })
	c.settled = slices.DeleteFunc(c.settled, func(f Change) bool { return outside(f.Path) })
	c.Skipped = slices.DeleteFunc(c.Skipped, func(s Skip) bool { return outside(s.Path) })
	c.Ignored = slices.DeleteFunc(c.Ignored, outside)
	needed := map[string]bool{}
	for _, f := range c.Files {
		for _, dir := range parents(f.Path) {
			needed[dir] = f.after.exists() || needed[dir]
		}
	}
	c.newDirs = slices.DeleteFunc(c.newDirs, func(v version) bool { return outside(v.name) && !needed[v.name] })
	c.goneDirs = slices.DeleteFunc(c.goneDirs, func(v version) bool { return outside(v.name) })
}

// A scope is what a folder of the comparison inherits.
type scope struct {
	ignore  *ignore.List
	ignored bool
	opaque  bool // what the upper layer lacks is gone
	depth   int
}

func (c *Changes) compareDir(name string, before, after version, in scope) error {
	names, opaque, err := after.list()
	if err != nil {
		return c.unreadable(name, err)
	}
	if in.opaque = in.opaque || opaque || !after.isDir(); in.opaque {
		old, _, err := before.list()
		if err != nil {
			return err
		}
		names = slices.Compact(slices.Sorted(slices.Values(append(names, old...))))
	}
	if excludes, ok := c.session.rec.Excludes[name]; ok {
		in.ignore, in.ignored = (*ignore.List)(nil).With(name, excludes), false
	}
	if in.ignore, err = withIgnoreFile(in.ignore, before); err != nil {
		return err
	}
	in.depth++
	for _, base := range names {
		old, oldErr := before.child(base)
		now, nowErr := after.child(base)
		if err := errors.Join(oldErr, nowErr); err != nil {
			return err
		}
		if now.mode.Type() == sandbox.Whiteout {
			now = version{}
		}
		if err := c.compare(path.Join(name, base), old, now, in); err != nil {
			return err
		}
	}
	return nil
}

// withIgnoreFile reads the base's rules and never the session's, which could hide a change from review.
func withIgnoreFile(rules *ignore.List, dir version) (*ignore.List, error) {
	file, err := dir.child(".gitignore")
	if err != nil || !file.exists() || !file.mode.IsRegular() {
		return rules, err
	}
	r, err := file.open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	return rules.With(dir.name, data), err
}

func (c *Changes) compare(name string, before, after version, in scope) error {
	if strings.EqualFold(path.Base(name), ".git") {
		if _, known := c.session.rec.Excludes[path.Dir(name)]; after.exists() && (!known || path.Base(name) != ".git") {
			c.skip(name, "git's own files are never applied")
		}
		return nil
	}
	in.ignored = in.ignored || in.ignore.Ignores(name, after.isDir() || before.isDir())
	switch {
	case !before.exists() && !after.exists():
		return nil
	case !before.exists() && in.ignored:
		// A plain copy holds all the checkout's ignored files, changed or not.
		if _, err := os.Lstat(path.Join(c.session.rec.Root, name)); err != nil || !c.session.rec.Plain {
			c.Ignored = append(c.Ignored, name)
		}
		return nil
	case in.depth > maxDepth:
		c.skip(name, fmt.Sprintf("it is more than %d folders deep", maxDepth))
		return nil
	case after.exists() && !after.isDir() && !after.isFile():
		c.Skipped = append(c.Skipped, Skip{name, "it is a FIFO or a socket", true})
		after = version{}
	}
	if before.isDir() != after.isDir() && c.refusal(name, true) == "" {
		if after.isDir() {
			c.newDirs = append(c.newDirs, after)
		} else {
			c.goneDirs = append(c.goneDirs, before)
		}
	}
	if before.isDir() || after.isDir() {
		if err := c.compareDir(name, before, after, in); err != nil {
			return err
		}
	}
	return c.add(Change{name, fileOnly(before), fileOnly(after)})
}

func fileOnly(v version) version {
	if v.isFile() {
		return v
	}
	return version{}
}

func (c *Changes) add(change Change) error {
	same, err := change.before.equal(change.after)
	if err != nil || same {
		return c.unreadable(change.Path, err)
	}
	if reason := c.refusal(change.Path, false); reason != "" {
		c.skip(change.Path, reason)
	} else {
		c.Files = append(c.Files, change)
	}
	return nil
}

// unreadable lets a look at a running session pass over what moves under it.
func (c *Changes) unreadable(name string, err error) error {
	if err == nil || c.upper.ours {
		return err
	}
	c.skip(name, "it cannot be read while the session runs")
	return nil
}

func (c *Changes) skip(name, reason string) {
	c.Skipped = append(c.Skipped, Skip{Path: name, Reason: reason})
}

// refusal says why name may not be changed, if so.
func (c *Changes) refusal(name string, dir bool) string {
	r := c.session.rec
	wasHidden := func(name string) bool {
		_, ok := slices.BinarySearch(r.Hidden, name)
		return ok
	}
	switch {
	case covers(r.Rules.Hide, name, dir) || wasHidden(name) || slices.ContainsFunc(parents(name), wasHidden):
		return "it is hidden"
	case covers(r.Rules.Protect, name, dir):
		return "it is protected"
	}
	return ""
}

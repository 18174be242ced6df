package workspace

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/oxpen/oxpen/workspace/internal/content"
	"github.com/oxpen/oxpen/workspace/internal/git"
	"github.com/oxpen/oxpen/workspace/internal/journal"
)

// An applied is the session's version of a path, as an apply last took it. The zero value is a deletion.
type applied struct {
	Copy string // in the session's folder, because a later run may change the file again
	Mode fs.FileMode
	Size int64

	Ignored bool
	Over    journal.State // what the checkout had, if the first apply merged with that
}

func appliedAs(s journal.State) applied {
	if !s.IsFile() {
		return applied{}
	}
	return applied{Copy: path.Join(contentsDir, string(s.Content)), Mode: s.Mode, Size: s.Size}
}

// content is empty for a record of version 1, whose copies are files and links in another folder.
func (a applied) content() content.ID {
	if dir, name := path.Split(a.Copy); dir == contentsDir+"/" {
		return content.ID(name)
	}
	return ""
}

func (a applied) in(kept *tree) version {
	if a.Copy == "" {
		return version{}
	}
	return version{tree: kept, name: a.Copy, mode: a.Mode, size: a.Size, stored: a.content() != ""}
}

// A ledger is all that a session remembers of its applies. Its maps and lists are replaced, never changed.
type ledger struct {
	Applied     map[string]applied
	AppliedDirs map[string]bool
	Handover    handover
}

type handover struct {
	Applies   []string // the journals that can be undone, the last at the end
	Delivered []delivery
	OnBranch  map[string]branched
	Marked    []string // by the sync that the session stands on
}

// A delivery says which commit in the checkout stands for one of the session's.
type delivery struct {
	Repo        string
	Tip, Commit git.ID
}

// A branched is an uncommitted file that went to a branch.
type branched struct {
	State  journal.State
	Repo   string
	Commit git.ID
}

func (h handover) to(repo string) []delivery {
	return slices.DeleteFunc(slices.Clone(h.Delivered), func(d delivery) bool { return d.Repo != repo })
}

func (r *record) ledger() ledger { return ledger{r.Applied, r.AppliedDirs, r.Handover} }

func (r *record) setLedger(l ledger) {
	r.Applied, r.AppliedDirs, r.Handover = l.Applied, l.AppliedDirs, l.Handover
}

// editable returns a copy that may be changed.
func (l ledger) editable() ledger {
	h := l.Handover
	return ledger{cloned(l.Applied), cloned(l.AppliedDirs), handover{slices.Clone(h.Applies), slices.Clone(h.Delivered), cloned(h.OnBranch), h.Marked}}
}

func cloned[K comparable, V any](m map[K]V) map[K]V {
	out := make(map[K]V, len(m))
	maps.Copy(out, m)
	return out
}

func (l ledger) noteContents(used map[content.ID]bool) {
	for _, a := range l.Applied {
		used[a.content()], used[a.Over.Content] = true, true
	}
	for _, b := range l.Handover.OnBranch {
		used[b.State.Content] = true
	}
}

// subtractApplied makes the last apply of a path, and not the base, what its change starts from.
func (c *Changes) subtractApplied() error {
	applied := c.session.rec.Applied
	fromBase := map[string]Change{}
	c.Files = slices.DeleteFunc(c.Files, func(f Change) bool {
		_, ok := applied[f.Path]
		if ok {
			fromBase[f.Path], c.settled = f, append(c.settled, f)
		}
		return ok
	})
	for _, name := range slices.Sorted(maps.Keys(applied)) {
		whole, changed := fromBase[name]
		after := whole.after
		if applied[name].Ignored {
			continue
		} else if !changed {
			// Since that apply, the session has gone back to what the base has.
			v, _, err := c.base.lookUp(name)
			if after = fileOnly(v); err != nil {
				return err
			}
		}
		if c.refusal(name, false) != "" {
			continue
		}
		pending := len(c.Files)
		if err := c.add(Change{Path: name, before: applied[name].in(c.kept), after: after}); err != nil {
			return err
		}
		// What is new in a file builds on what was applied of it, so that comes again if the checkout has lost it.
		if changed && len(c.Files) > pending && c.reverted(whole) {
			c.Files[pending] = whole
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
	if _, err := c.checkout(); err != nil {
		return err
	}
	pending := len(c.Files)
	for _, f := range c.settled {
		if _, listed := slices.BinarySearchFunc(c.Files[:pending], f, byPath); !listed && c.reverted(f) {
			c.Files = append(c.Files, f)
		}
	}
	slices.SortFunc(c.Files, byPath)
	return nil
}

// reverted reports whether the checkout has a file as it was before any apply. One that cannot be compared has not.
func (c *Changes) reverted(f Change) bool {
	host, err := c.checkout()
	if err != nil {
		return false
	}
	now, _, _ := host.lookUp(f.Path)
	lost, _ := fileOnly(now).equal(f.before)
	if over := c.session.rec.Applied[f.Path].Over; !lost && over.IsFile() {
		lost, _ = fileOnly(now).equal(appliedAs(over).in(c.kept))
	}
	return lost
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

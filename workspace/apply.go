package workspace

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/text"
)

// A ConflictError lists what stands in the way of an apply. Nothing was changed.
type ConflictError struct{ Conflicts []Skip }

func (e *ConflictError) Error() string {
	return text.Count(len(e.Conflicts), "file") + " cannot be applied, so nothing was changed"
}

// A plan is an apply that has been checked against the checkout.
type plan struct {
	*Changes
	host    *tree
	pending []Change // those that the checkout does not have yet
	deleted map[string]bool
	gone    map[string]bool   // folders
	staged  map[string]string // by path: a temporary file with its new content
	undo    []func() error
}

// Check returns the error that Apply would begin with, and changes nothing.
func (c *Changes) Check() error {
	p, err := c.plan()
	if err != nil {
		return err
	}
	return p.host.close()
}

// Apply makes all the changes in the checkout, or none. The session must be locked.
// A file that already has its new content is no conflict, so an apply that was killed can be run again.
func (c *Changes) Apply() error {
	s := c.session
	if s.lock == nil {
		return errors.New("a session must be locked to be applied")
	}
	// Two applies into one checkout would each pass the other's check.
	guard, err := s.shelf.lock()
	if err != nil {
		return err
	}
	defer guard.Close()
	p, err := c.plan()
	if err != nil {
		return err
	}
	defer p.host.close() //nolint:errcheck // it holds nothing to flush
	kept, err := c.keep()
	if err == nil {
		err = p.stage()
	}
	if err == nil {
		err = p.recheck()
	}
	if err == nil {
		err = p.commit()
	}
	if err == nil {
		err = p.host.syncAll(withFolders(p.pending))
	}
	if err == nil {
		err = c.recordApplied(kept)
	}
	if err != nil {
		return p.rollBack(err)
	}
	return nil
}

func (c *Changes) plan() (*plan, error) {
	host, err := openTree(c.session.rec.Root, false)
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot open the checkout: %w", err), "put it back there, or take the work from `oxpen diff "+c.session.String()+"`")
	}
	p := &plan{Changes: c, host: host, deleted: map[string]bool{}, gone: map[string]bool{}, staged: map[string]string{}}
	for _, f := range c.Files {
		p.deleted[f.Path] = f.Status() == Deleted
	}
	for _, dir := range c.goneDirs {
		p.gone[dir.name] = true
	}
	if p.pending, err = p.check(c.Files); err != nil {
		return nil, errors.Join(err, host.close())
	}
	return p, nil
}

// recheck catches an edit made while the files were staged, which can take a while.
func (p *plan) recheck() (err error) {
	p.pending, err = p.check(p.pending)
	return err
}

func (p *plan) check(files []Change) (pending []Change, err error) {
	var conflicts []Skip
	for _, f := range files {
		done, reason, err := p.checkOne(f)
		switch {
		case err != nil:
			conflicts = append(conflicts, Skip{Path: f.Path, Reason: err.Error()})
		case reason != "":
			conflicts = append(conflicts, Skip{Path: f.Path, Reason: reason})
		case !done:
			pending = append(pending, f)
		}
	}
	if len(conflicts) > 0 {
		return nil, &ConflictError{conflicts}
	}
	return pending, nil
}

func (p *plan) checkOne(f Change) (done bool, conflict string, err error) {
	now, blocker, err := p.host.lookUp(f.Path)
	if err != nil {
		return false, "", err
	}
	if blocker.exists() && !p.deleted[blocker.name] && f.after.exists() {
		return false, blocker.name + " is not a folder in the checkout", nil
	}
	if now.isDir() && f.Status() != Modified {
		if f.Status() == Added {
			if stays, err := p.survivor(now); err != nil {
				return false, "", err
			} else if stays != "" {
				return false, "it is a folder in the checkout, and holds " + stays, nil
			}
		}
		now = version{}
	}
	if done, err = now.equal(f.after); done || err != nil {
		return done, "", err
	}
	if same, err := now.equal(f.before); err != nil || !same {
		verb := map[Status]string{Added: "created", Modified: "changed", Deleted: "changed"}[f.Status()]
		if !now.exists() {
			verb = "deleted"
		}
		return false, "it was also " + verb + " in the checkout", err
	}
	if dir := p.stagingDir(f.Path); unix.Access(filepath.Join(p.host.Name(), dir), unix.W_OK) != nil {
		return false, "its folder in the checkout is not writable", nil //nolint:nilerr // it is a conflict
	}
	return false, "", nil
}

// survivor names a file in dir that this apply does not delete. If there is none, dir can go.
func (p *plan) survivor(dir version) (string, error) {
	names, _, err := dir.list()
	if err != nil {
		return "", err
	}
	for _, base := range names {
		child, err := dir.child(base)
		stays := child.name
		if child.isDir() {
			stays, err = p.survivor(child)
		}
		if err != nil || stays != "" && !p.deleted[stays] {
			return stays, err
		}
	}
	p.gone[dir.name] = true
	return "", nil
}

// stagingDir is the nearest folder above name that exists, which is on the right file system for a rename.
func (p *plan) stagingDir(name string) string {
	nearest := "."
	for _, dir := range parents(name) {
		if v, err := p.host.stat(dir); err != nil || !v.isDir() {
			break
		}
		nearest = dir
	}
	return nearest
}

// tempName is the same on each try, so that sweep can find what a killed one left.
func (p *plan) tempName(name string) string {
	sum := sha256.Sum256([]byte(p.session.rec.ID + name))
	return fmt.Sprintf(".oxpen-%x", sum[:8])
}

// sweep looks in every folder above each file, since a killed apply may have made some of them.
func (p *plan) sweep() {
	for _, f := range p.Files {
		for _, dir := range append(parents(f.Path), ".") {
			_ = p.host.Remove(path.Join(dir, p.tempName(f.Path))) // there is rarely one
		}
	}
}

// stage does all that needs room on the disk, before any file is replaced.
func (p *plan) stage() error {
	p.sweep()
	for _, f := range p.pending {
		if !f.after.exists() {
			continue
		}
		temp := path.Join(p.stagingDir(f.Path), p.tempName(f.Path))
		p.staged[f.Path] = temp
		if err := errors.Join(f.after.copyTo(p.host, temp), p.adopt(temp)); err != nil {
			return fmt.Errorf("writing %s: %w", f.Path, err)
		}
	}
	return p.host.syncAll(slices.Collect(maps.Values(p.staged)))
}

// adopt keeps root from leaving its own files in another user's checkout.
func (p *plan) adopt(name string) error {
	if uid != 0 {
		return nil
	}
	info, err := p.host.Lstat(path.Dir(name))
	if err != nil {
		return err
	}
	if st, ok := info.Sys().(*syscall.Stat_t); ok && st.Uid != 0 {
		return p.host.Lchown(name, int(st.Uid), int(st.Gid))
	}
	return nil
}

func (p *plan) commit() error {
	for _, f := range p.pending {
		if f.Status() == Deleted {
			if err := p.host.Remove(f.Path); err != nil {
				return err
			}
			p.undo = append(p.undo, func() error { return f.before.copyTo(p.host, f.Path) })
		}
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(p.gone))) {
		// A folder that holds the user's own files stays.
		if dir, _, _ := p.host.lookUp(name); dir.isDir() && p.host.Remove(name) == nil {
			p.undo = append(p.undo, func() error { return p.host.Mkdir(name, dir.mode.Perm()) })
		}
	}
	var made []version
	for _, dir := range p.newDirs {
		// An empty folder is no change to count, so one that something stands in the way of is left out.
		if now, blocker, err := p.host.lookUp(dir.name); err == nil && !now.exists() && !blocker.exists() {
			if err := p.mkdirAll(dir.name); err != nil {
				return err
			}
			made = append(made, dir)
		}
	}
	for _, f := range p.pending {
		if f.after.exists() {
			if err := p.replace(f); err != nil {
				return err
			}
		}
	}
	for _, dir := range slices.Backward(made) {
		if err := p.host.Chmod(dir.name, dir.mode.Perm()|0o700); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) mkdirAll(name string) error {
	for _, dir := range append(parents(name), name) {
		if err := p.host.Mkdir(dir, 0o777); errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return err
		}
		p.undo = append(p.undo, func() error { return p.host.Remove(dir) })
		if err := p.adopt(dir); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) replace(f Change) error {
	if err := p.mkdirAll(path.Dir(f.Path)); err != nil {
		return err
	}
	temp := p.staged[f.Path]
	if err := p.host.Rename(temp, f.Path); err != nil {
		return err
	}
	p.undo = append(p.undo, func() error {
		if !f.before.exists() {
			return p.host.Remove(f.Path)
		}
		if err := f.before.copyTo(p.host, temp); err != nil {
			return err
		}
		return p.host.Rename(temp, f.Path)
	})
	return nil
}

// rollBack needs no backups: each file that was replaced had been found equal to its version in the session's base.
func (p *plan) rollBack(cause error) error {
	var failed error
	for _, undo := range slices.Backward(p.undo) {
		failed = errors.Join(failed, undo())
	}
	for _, temp := range p.staged {
		if err := p.host.Remove(temp); !errors.Is(err, os.ErrNotExist) {
			failed = errors.Join(failed, err)
		}
	}
	if failed != nil {
		return hint.With(fmt.Errorf("apply stopped half way: %w; and taking it back failed: %w", cause, failed), "remove the cause and apply again, which finishes it")
	}
	if _, ok := errors.AsType[*ConflictError](cause); ok {
		return cause
	}
	return hint.With(fmt.Errorf("nothing was applied: %w", cause), "remove the cause and apply again")
}

package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/approvals"
	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
)

const (
	sharedInside   = "/run/oxpen/shared"
	maxSharedBytes = 1 << 30
	maxSharedFiles = 10_000
)

func sharedDir(dir string) string { return filepath.Join(dir, "shared") }

// sharedMount is there from the start, so that a copy can appear in it at any time.
func sharedMount(dir string) (sandbox.Mount, error) {
	return sandbox.Mount{Kind: sandbox.System, Path: sharedInside, Source: sharedDir(dir)}, os.MkdirAll(sharedDir(dir), 0o700)
}

// checkShare takes a path without links.
func (p Places) checkShare(name string) error {
	switch {
	case disk.Within(p.Home, name), disk.Within(disk.DataVolume, name):
		return hint.With(errors.New("all of the home directory cannot be shared"), "name the files that are needed")
	case slices.ContainsFunc(append(p.own(), "/proc", "/sys", "/dev"), func(dir string) bool { return disk.Within(name, dir) || disk.Within(dir, name) }):
		return errors.New("oxpen's own files and the kernel's cannot be shared")
	}
	return nil
}

// Share copies a file or folder of the host, named without links, into the session whose folder is dir.
// It calls record before the copy appears, and returns the path inside.
func (p Places) Share(dir, name string, record func(...event.Event) error) (string, error) {
	if err := p.checkShare(name); err != nil {
		return "", err
	}
	if resolved(name) != name {
		return "", fmt.Errorf("%s has become a link", name)
	}
	if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s does not exist", name)
	}
	from, err := os.OpenRoot(filepath.Dir(name))
	if err != nil {
		return "", err
	}
	defer from.Close()
	staging, err := os.MkdirTemp(dir, "sharing-")
	if err != nil {
		return "", err
	}
	defer disk.RemoveAll(staging) //nolint:errcheck // it goes with the session at the latest
	id, base := strings.TrimPrefix(filepath.Base(staging), "sharing-"), filepath.Base(name)
	c := copier{from: from, to: staging, bytes: maxSharedBytes, files: maxSharedFiles}
	if err = c.copy(base, true); err == nil {
		err = errors.Join(os.MkdirAll(sharedDir(dir), 0o700), record(event.Event{Kind: event.Share, Target: name, Files: maxSharedFiles - c.files}))
	}
	if err == nil {
		err = os.Rename(staging, filepath.Join(sharedDir(dir), id))
	}
	return path.Join(sharedInside, id, base), err
}

// A copier leaves out links and special files beneath a folder. bytes and files are what it may still copy.
type copier struct {
	from         *os.Root
	to           string
	bytes, files int
}

func (c *copier) copy(name string, top bool) error {
	info, err := c.from.Lstat(name)
	if err != nil {
		return err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		if top {
			return fmt.Errorf("%s is neither a file nor a folder", name)
		}
		return nil
	}
	f, err := c.from.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if c.files--; c.files >= 0 && info.IsDir() {
		return c.folder(f, name)
	} else if c.files >= 0 && info.Size() <= int64(c.bytes) {
		return c.file(f, name, info)
	}
	return hint.With(errors.New("a share holds 1 GB and 10,000 files at most"), "add the path to files.read in the policy, which makes no copy")
}

func (c *copier) folder(f *os.File, name string) error {
	names, err := f.Readdirnames(-1)
	if err == nil {
		err = os.Mkdir(filepath.Join(c.to, name), 0o700)
	}
	for _, child := range names {
		if err == nil {
			err = c.copy(path.Join(name, child), false)
		}
	}
	return err
}

func (c *copier) file(f *os.File, name string, info fs.FileInfo) error {
	to, err := os.OpenFile(filepath.Join(c.to, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400|info.Mode()&0o100)
	if err != nil {
		return err
	}
	n, err := io.Copy(to, io.LimitReader(f, info.Size()))
	c.bytes -= int(n)
	return errors.Join(err, to.Close())
}

// share returns when the sandbox has the copy.
func (a *authority) share(ctx context.Context, name string) (string, error) {
	inside, err := a.places.Share(a.dir, name, a.Record)
	if err != nil {
		return "", err
	}
	return inside, refresh(ctx, a.inside)
}

// request serves `oxpen request`. Until the answer is yes, the sandbox learns nothing of the host's files, not even where a link leads.
func (a *authority) request(ctx context.Context, ask insideRequest, alive func() bool) (string, error) {
	if !filepath.IsAbs(ask.Path) || strings.ContainsRune(ask.Path, 0) {
		return "", errors.New("the path must be absolute")
	}
	if err := a.places.checkShare(filepath.Clean(ask.Path)); err != nil {
		return "", err
	}
	name := resolved(ask.Path)
	d := a.ask(ctx, inquiry{
		Request: approvals.Request{Kind: event.Share, Target: name, Exact: ask.Path},
		decide: func(*policy.Policy) policy.Decision {
			return policy.Decision{Verdict: policy.Ask, Rule: "built-in", Reason: "the sandbox gets a file of the host only with approval", Hint: "`oxpen share SESSION PATH` hands one over"}
		},
		pid: func() int { return ask.PID }, alive: alive,
	})
	if d.Verdict == policy.Allow {
		return a.share(ctx, name)
	}
	d.Reason = strings.Replace(d.Reason, name, ask.Path, 1)
	_ = a.Record(event.Decided(event.Share, ask.Path, d)) // it is refused either way
	return "", hint.With(errors.New(d.Reason), "for the user: "+d.Hint)
}

// Package image makes what a VM boots from: a kernel, an initramfs, a root disk and writable disks.
//
// It needs no Docker, no mkfs and no root. Packages and images are untrusted: their names never become
// names on the host, nothing in them runs here, and their sizes are limited.
//
// It does not tell whether an image is fit to be trusted with the work done inside it.
package image

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
)

// A Cache keeps the parts of a guest in a folder. Several processes may use it at once, and any may be killed.
type Cache struct {
	Dir  string
	Arch Arch
	// The rest is optional.
	Progress  func(Progress) // called from many goroutines
	HostApt   string         // the folder of the host's configuration of apt
	Proxy     func(*url.URL) (*url.URL, error)
	Transport http.RoundTripper // in place of the host's network
}

// Progress tells how far a step has come. Total is 0 for a step that has no measure.
type Progress struct {
	Step        string // such as "downloading the kernel"
	Done, Total int64  // bytes
}

func (c *Cache) report(step string, done, total int64) {
	if c.Progress != nil {
		c.Progress(Progress{step, done, total})
	}
}

// A shelf is a folder of the cache that holds one kind of entry.
type shelf string

const (
	kernels    shelf = "kernels"
	initramfss shelf = "initramfs"
	roots      shelf = "roots"
	layers     shelf = "layers"
	downloads  shelf = "downloads"
	choices    shelf = "choices"
)

func (c *Cache) path(s shelf, key string) string {
	return filepath.Join(c.Dir, string(c.Arch), string(s), key)
}

// keyOf names an entry by all that goes into it.
func keyOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}

// touch reports whether an entry exists, and marks it as used.
func touch(name string) bool {
	now := time.Now()
	_ = os.Chtimes(name, now, now) // only pruning goes by it
	_, err := os.Stat(name)
	return err == nil
}

// entry returns the folder of an entry, which build first fills with files if it is missing.
// An entry appears whole or not at all, and never changes.
func (c *Cache) entry(ctx context.Context, s shelf, key string, build func(dir string) error) (string, error) {
	dir := c.path(s, key)
	if touch(dir) {
		return dir, nil
	}
	lock, err := c.lock(ctx, s, key)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if touch(dir) {
		return dir, nil
	}
	draft := dir + ".new"
	if err := errors.Join(os.RemoveAll(draft), os.Mkdir(draft, 0o700)); err != nil {
		return "", err
	}
	defer os.RemoveAll(draft) //nolint:errcheck // pruning tries again
	if err := build(draft); err != nil {
		return "", err
	}
	files, err := os.ReadDir(draft)
	for _, f := range files {
		name := filepath.Join(draft, f.Name())
		err = errors.Join(err, os.Chmod(name, 0o400), disk.Sync(os.Open(name)))
	}
	if err = errors.Join(err, disk.Sync(os.Open(draft))); err != nil {
		return "", err
	}
	_ = c.prune() // the next new entry tries again
	return dir, os.Rename(draft, dir)
}

// lock waits until no other process is making an entry.
func (c *Cache) lock(ctx context.Context, s shelf, key string) (*os.File, error) {
	if err := c.Arch.check(); err != nil {
		return nil, err
	}
	name := c.path(s, key) + ".lock"
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return nil, err
	}
	if err := os.WriteFile(name, nil, 0o600); err != nil {
		return nil, err
	}
	touch(name)
	for waited := false; ; waited = true {
		lock, err := disk.Lock(name, unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return lock, err
		}
		if !waited {
			c.report("waiting for another oxpen that is preparing the same", 0, 0)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// A choice ties a name, such as an image's tag, to an entry, so that later runs need neither the network nor the file.
type choice struct {
	Source string // where the entry came from
	Local  bool   // that is a file
	Key    string
	Sum    string // of a kernel's package
}

func (c *Cache) remember(name string, chosen choice) error {
	return disk.Save(c.path(choices, keyOf(name)), &chosen)
}

// recall returns an empty choice if none was made.
func (c *Cache) recall(name string) (chosen choice, err error) {
	if err = disk.Load(c.path(choices, keyOf(name)), &chosen); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return chosen, c.damaged(err)
}

func (c *Cache) damaged(err error) error {
	return hint.With(err, "remove "+filepath.Join(c.Dir, string(c.Arch))+", which holds no session's work, and run `oxpen vm prepare`")
}

package vm

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm/internal/image"
	"github.com/oxpen/oxpen/vm/internal/mirror"
)

const (
	// defaultDisk takes no room until it is written.
	defaultDisk = 64 << 30
	// ownDisk is the journal's, and leaves time to stop a session at its limit before a write fails.
	ownDisk = 256 << 20

	draftPrefix = "draft-"
	// A kept disk only spares copies, and a draft is left only by a process that was killed.
	keptLife, draftLife = 30 * 24 * time.Hour, 24 * time.Hour
)

// A dataDisk is a machine's own writable disk. It starts as a copy of the one that is kept for its
// checkout. That is only ever a copy made before any command ran, so no session writes what another gets.
type dataDisk struct {
	path      string
	size      int64
	keep      func() error // nil if a command may have run on it
	temporary bool
	inherited bool // from a machine that was lost
}

func openDisk(config sandbox.Machine, arch string, mounts []sandbox.Mount) (*dataDisk, error) {
	dir := filepath.Join(config.Store, "disks")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	prune(dir)
	draft := func() string { return filepath.Join(dir, draftPrefix+rand.Text()) }
	d := &dataDisk{path: draft(), size: defaultDisk, temporary: config.Session == ""}
	if !d.temporary {
		d.path = filepath.Join(config.Session, "disk")
		_, err := os.Lstat(d.path)
		d.inherited = err == nil && mirror.Unfinished(mirrorState(config))
	}
	// A disk cannot shrink, so each limit has its own.
	kept := filepath.Join(dir, fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%s %d %s", arch, config.Disk, config.Checkout))))
	if !d.inherited {
		if err := os.RemoveAll(d.path); err != nil {
			return nil, err
		}
		if config.Checkout != "" && os.Chtimes(kept, time.Time{}, time.Now()) == nil {
			if err := disk.Clone(kept, d.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, errors.Join(err, os.RemoveAll(d.path))
			}
		}
	}
	if config.Checkout != "" && !d.temporary && !d.inherited {
		d.keep = func() error {
			next := draft()
			if err := disk.Clone(d.path, next); err != nil {
				return errors.Join(err, os.RemoveAll(next))
			}
			return errors.Join(disk.Sync(os.Open(next)), os.Rename(next, kept))
		}
	}
	if config.Disk > 0 {
		held := room(d.path) + roomFor(mounts) + config.Disk
		d.size = held + held/8 + ownDisk
	}
	return d, image.NewDisk(d.path, d.size)
}

// room returns what a file or folder would take on the guest's disk, roughly.
func room(name string) (size int64) {
	const inode = 16 << 10                                                          // there is one for so many bytes
	_ = filepath.WalkDir(name, func(_ string, entry fs.DirEntry, err error) error { // what cannot be read is not sent
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += max(info.Sys().(*syscall.Stat_t).Blocks*512, inode)
			}
		}
		return nil
	})
	return size
}

func roomFor(mounts []sandbox.Mount) (size int64) {
	for _, m := range mounts {
		for _, name := range append([]string{m.Source, m.Upper}, m.Lower...) {
			if name != "" && m.Kind != sandbox.Link {
				size += room(name)
			}
		}
	}
	return size
}

// booted unlinks a disk that nobody will look for, so that it goes with the hypervisor however that ends.
func (d *dataDisk) booted() error {
	if d.temporary {
		return os.Remove(d.path)
	}
	return nil
}

// release keeps a session's disk if that may hold work which the host lacks.
func (d *dataDisk) release(copiedBack bool) error {
	if d.temporary || copiedBack {
		return os.RemoveAll(d.path)
	}
	return nil
}

func prune(dir string) {
	entries, _ := os.ReadDir(dir) // then they stay
	for _, entry := range entries {
		life := keptLife
		if strings.HasPrefix(entry.Name(), draftPrefix) {
			life = draftLife
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > life {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // likewise
		}
	}
}

package image

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/disk"
)

// keepUnused is how long the cache keeps what no run has used.
const keepUnused = 30 * 24 * time.Hour

// prune removes what is old, unless it came from a file, which may be gone.
func (c *Cache) prune() error {
	entries, _ := os.ReadDir(c.path(choices, "")) // there are none at first
	local := map[string]bool{}
	for _, entry := range entries {
		var chosen choice
		if disk.Load(c.path(choices, entry.Name()), &chosen) == nil && chosen.Local {
			local[chosen.Key] = true
		}
	}
	var err error
	for _, s := range []shelf{kernels, initramfss, roots, layers, downloads} {
		err = errors.Join(err, c.discard(s, func(entry os.FileInfo) bool { return !local[entry.Name()] && time.Since(entry.ModTime()) > keepUnused }))
	}
	return err
}

// discard takes an entry's name away first, so that a kill leaves no half of one.
func (c *Cache) discard(s shelf, unwanted func(os.FileInfo) bool) error {
	entries, _ := os.ReadDir(c.path(s, "")) // there are none at first
	var err error
	for _, entry := range entries {
		info, gone := entry.Info()
		name := c.path(s, entry.Name())
		switch {
		case filepath.Ext(name) == ".old":
			err = errors.Join(err, os.RemoveAll(name))
		case filepath.Ext(name) == ".new":
			// If nobody is making it, a kill has left it.
			if lock, busy := disk.Lock(strings.TrimSuffix(name, ".new")+".lock", unix.LOCK_EX|unix.LOCK_NB); busy == nil {
				err = errors.Join(err, os.RemoveAll(name), lock.Close())
			}
		case gone != nil || !unwanted(info):
		default:
			if failure := os.Rename(name, name+".old"); !errors.Is(failure, fs.ErrNotExist) {
				err = errors.Join(err, failure, os.RemoveAll(name+".old"))
			}
		}
	}
	return err
}

// Forget returns to the pinned kernel and the default image, and takes back the tags that files have claimed.
func (c *Cache) Forget() error { return os.RemoveAll(c.path(choices, "")) }

package layer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// OpaqueAttr is the extended attribute that marks an overlay's folder as opaque.
const OpaqueAttr = "user.overlay.opaque"

// ErrNotStackable means that all was built but the marks that an overlay needs.
var ErrNotStackable = errors.New("the file system cannot hold an overlay's layers")

// Progress is told, from many goroutines, how many entries are done.
type Progress func(done, total int)

// Build makes entries beneath root. The first entry is the root itself.
func Build(root string, entries []Entry, progress Progress) error {
	var files, dirs []Entry
	var flat error
	made := map[string]bool{}
	for _, e := range entries {
		// Names are opened by their paths, so one beneath a link would be made wherever that leads.
		if made[e.Path] = e.Kind == Dir || e.Kind == Opaque; !made[filepath.Dir(e.Path)] || !filepath.IsLocal(e.Path) {
			return fmt.Errorf("%s lies beneath something that is no folder", e.Path)
		} else if !made[e.Path] {
			delete(made, e.Path)
		}
		name := filepath.Join(root, e.Path)
		switch e.Kind {
		case Dir, Opaque:
			if err := os.Mkdir(name, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
			if dirs = append(dirs, e); e.Kind == Opaque && unix.Setxattr(name, OpaqueAttr, []byte("y"), 0) != nil {
				flat = ErrNotStackable
			}
		case Whiteout:
			if unix.Mknod(name, unix.S_IFCHR, 0) != nil {
				flat = ErrNotStackable
			}
		default:
			files = append(files, e)
		}
	}
	var g errgroup.Group
	g.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	var done atomic.Int64
	// Neighbours go to one worker, because a folder takes one new name at a time.
	for batch := range slices.Chunk(files, 128) {
		g.Go(func() error {
			for _, e := range batch {
				if err := e.create(filepath.Join(root, e.Path)); err != nil {
					return fmt.Errorf("copying %s: %w", e.Path, err)
				}
				if progress != nil {
					progress(int(done.Add(1)), len(files))
				}
			}
			return nil
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	for _, e := range slices.Backward(dirs) {
		// The owner must be able to read the copy of a folder that was another user's.
		e.Stat.Perm |= 0o500
		if err := e.stamp(filepath.Join(root, e.Path)); err != nil {
			return err
		}
	}
	return flat
}

func (e Entry) stamp(name string) error {
	err := os.Chmod(name, e.Stat.Perm)
	if err == nil && e.Stat.Modified != 0 {
		err = os.Chtimes(name, time.Time{}, time.Unix(0, e.Stat.Modified))
	}
	return err
}

func (e Entry) create(name string) error {
	switch {
	case e.Kind == Symlink:
		return os.Symlink(e.Data, name)
	case e.Kind == Content:
		return errors.Join(os.WriteFile(name, []byte(e.Data), 0o600), e.stamp(name))
	case e.Kind == Object && os.Link(e.Source, name) == nil:
		return nil
	}
	from, err := os.OpenFile(e.Source, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) && e.Kind == Copy {
		return nil // the user has just deleted it
	} else if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// Between files this is copy_file_range, which makes a reflink where it can.
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close(), e.stamp(name))
}

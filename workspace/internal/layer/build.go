package layer

import (
	"cmp"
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

	"github.com/oxpen/oxpen/internal/disk"
)

// ErrNotStackable means that all was built but the marks that an overlay needs.
var ErrNotStackable = errors.New("the file system cannot hold an overlay's layers")

// Progress is told, from many goroutines, how many entries are done.
type Progress func(done, total int)

// Build makes entries beneath root, in the form of the folder above that. The first entry is the root itself.
func Build(root string, entries []Entry, progress Progress) error {
	b := builder{root: root, form: disk.FormOf(filepath.Dir(root))}
	return b.build(entries, progress)
}

type builder struct {
	root string
	form disk.Form
	// A frozen layer is opaque only towards the checkout, over which a portable one never lies.
	frozen bool

	taken   map[string]bool   // the folded paths in a portable layer
	escaped map[string]string // where those are that are not at their own path
}

// place chooses the path for an entry, whose folder has been made.
func (b *builder) place(name string) string {
	if b.form == disk.Native || name == "." {
		return name
	} else if b.taken == nil {
		b.taken, b.escaped = map[string]bool{}, map[string]string{}
	}
	dir, base := b.stored(filepath.Dir(name)), filepath.Base(name)
	if folded := dir + "/" + disk.Fold(base); b.taken[folded] || disk.MustEscape(base) {
		base = disk.Escape(base)
	} else {
		b.taken[folded] = true
	}
	if stored := filepath.Join(dir, base); stored != name {
		b.escaped[name] = stored
	}
	return b.stored(name)
}

func (b *builder) stored(name string) string { return cmp.Or(b.escaped[name], name) }

// markOpaque reports whether a folder has got the mark.
func (b *builder) markOpaque(name string) bool {
	if b.frozen && b.form == disk.Portable {
		return false
	}
	dir, err := os.Open(name)
	if err != nil {
		return false
	}
	defer dir.Close()
	return b.form.SetOpaque(dir, true) == nil
}

func (b *builder) build(entries []Entry, progress Progress) error {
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
		name := filepath.Join(b.root, b.place(e.Path))
		switch e.Kind {
		case Dir, Opaque:
			if err := os.Mkdir(name, 0o700); err != nil && (!errors.Is(err, fs.ErrExist) || b.form == disk.Portable && e.Path != ".") {
				return err
			}
			if dirs = append(dirs, e); e.Kind == Opaque && !b.markOpaque(name) {
				flat = ErrNotStackable
			}
		case Whiteout:
			if b.form.MakeWhiteout(name) != nil {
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
				if err := e.create(filepath.Join(b.root, b.stored(e.Path))); err != nil {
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
		if err := e.stamp(filepath.Join(b.root, b.stored(e.Path))); err != nil {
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
	if disk.Share(from, name) {
		e.Stat.Modified = cmp.Or(e.Stat.Modified, time.Now().UnixNano()) // a clone has its source's time
		return e.stamp(name)
	}
	to, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// Between files this is copy_file_range, which makes a reflink where it can.
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close(), e.stamp(name))
}

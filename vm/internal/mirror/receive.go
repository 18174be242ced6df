package mirror

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/disk"
)

// An owner is given all that a receiver makes.
type owner struct{ uid, gid int }

// A receiver reads one list of changes. Each is made whole in a folder of its own, and then moved into place.
type receiver struct {
	*wire
	cursor
	tree   *tree
	stage  string
	owner  *owner
	room   room
	agreed map[string]stamp // nil for a kept tree
	// take decides on an entry, which is staged by then.
	take func(e entry) error
	// placed is told what a path has become.
	placed func(name, stored string, now stamp)

	amount  Amount
	refused []refusal
	places  []int64 // the position of each refusal
}

func (r *receiver) staged() string { return filepath.Join(r.stage, "incoming") }

func (r *receiver) receive() {
	defer r.close()
	defer os.Remove(r.staged()) //nolint:errcheck // mostly it has been moved
	for position := int64(0); ; position++ {
		e, ok := r.entry(r.room.bytes)
		if !ok {
			return
		} else if e.kind != absent {
			r.room.bytes, r.room.entries = r.room.bytes-e.size, r.room.entries-1
		}
		if r.room.entries < 0 || position >= 2*maxEntries {
			r.broken("it sent more files than it may")
			return
		}
		err := r.prepare(&e)
		if r.err != nil {
			return
		} else if err == nil {
			err = r.take(e)
		}
		if err != nil {
			refused := refusal{}
			if !moved(err) {
				refused.reason = cause(err)
			}
			if len(r.refused) < maxNamed {
				refused.path = e.path
			}
			r.refused, r.places = append(r.refused, refused), append(r.places, position)
		}
	}
}

func (r *receiver) answer() {
	r.putNumber(int64(len(r.refused)))
	for i, refused := range r.refused {
		r.putNumber(r.places[i])
		r.putReason(refused.reason)
	}
}

// prepare stages all but a folder. It reads a file's content even if it cannot keep that.
func (r *receiver) prepare(e *entry) (err error) {
	if t := r.tree; !t.layered && (e.kind == whiteout || e.opaque) || t.only != "" && (e.path != t.only || e.kind != regular && e.kind != absent) {
		r.broken("it sent what this mount cannot hold")
		return nil
	} else if e.kind == absent || e.kind == directory {
		return nil
	}
	r.amount.Files++
	name := r.staged()
	create := func() error {
		switch e.kind {
		case symlink:
			return os.Symlink(e.target, name)
		case whiteout:
			return r.tree.form.MakeWhiteout(name)
		default:
			return r.write(name, e)
		}
	}
	if err = create(); errors.Is(err, fs.ErrExist) {
		_ = os.Remove(name) // it was refused; the next try meets a failure
		err = create()
	}
	if errors.Is(err, fs.ErrExist) {
		r.fail(err) // the content is still unread
	} else if err == nil && r.owner != nil {
		err = os.Lchown(name, r.owner.uid, r.owner.gid)
	}
	return err
}

func (r *receiver) write(name string, e *entry) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return err
	}
	var size int64
	hole := false
	whole := r.content(e.size, func(data []byte) {
		if hole = len(data) == maxChunk && bytes.Count(data, []byte{0}) == len(data); err == nil && !hole {
			_, err = f.WriteAt(data, size)
		}
		size += int64(len(data))
	})
	e.size, r.amount.Bytes = size, r.amount.Bytes+size
	if f == nil {
		return err
	} else if err == nil && hole {
		err = f.Truncate(size)
	}
	if err = cmp.Or(err, f.Chmod(e.perm), f.Close(), os.Chtimes(name, time.Time{}, time.Unix(0, e.modified))); err == nil && !whole {
		err = errMoved
	}
	return err
}

// A spot is where a path is, or would be.
type spot struct {
	*folder
	name, stored string
	now          stamp
}

// locate makes the folders on the way to a path only if something is to be put there.
func (r *receiver) locate(e entry) (s spot, err error) {
	if r.open == nil {
		top, err := r.tree.open()
		if err != nil {
			return s, err
		}
		r.cursor = cursor{open: []*folder{top}, need: 0o700}
	}
	var create func(*folder, string) error
	if e.kind != absent {
		create = r.makeParent
	}
	dir, name := split(e.path)
	f, err := r.at(dir, create)
	if e.kind == absent && moved(err) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	if s, err = f.spot(name); err == nil && s.now.Kind == directory && r.tree.layered && name != "." {
		var sub *folder
		if sub, err = f.enter(name, 0o500); err == nil {
			s.now.Opaque = sub.opaque()
			sub.close()
		}
	}
	return s, err
}

func (f *folder) spot(name string) (s spot, err error) {
	s = spot{folder: f, name: name}
	if s.stored, err = f.find(name); err == nil {
		s.now, err = f.stat(s.stored)
	}
	return s, err
}

// makeParent is for a folder that this side removed while the other put something in it.
func (r *receiver) makeParent(parent *folder, name string) error {
	if r.room.entries <= 0 {
		return errNoRoom
	}
	r.room.entries--
	s, err := parent.spot(name)
	if err != nil {
		return err
	}
	e := entry{path: path.Join(parent.path, name), kind: directory, perm: 0o755}
	if was := r.agreed[e.path]; was.Kind == directory {
		e.perm, e.opaque = was.Perm, was.Opaque
	}
	return r.put(s, e)
}

var errNotEmpty = errors.New("a folder that is not empty is in the way")

// put makes a spot what e says. It removes no more than one file or empty folder.
func (r *receiver) put(s spot, e entry) (err error) {
	if s.folder == nil {
		r.placed(e.path, "", stamp{})
		return nil
	}
	if s.now.Kind != absent && (e.kind == absent || (s.now.Kind == directory) != (e.kind == directory)) {
		if err := s.remove(); err != nil {
			return err
		}
		s.now = stamp{}
	}
	var now stamp
	if e.kind != absent {
		place := r.move
		if e.kind == directory {
			place = r.makeFolder
		}
		// APFS refuses the characters that its Unicode does not have yet.
		if now, err = place(s, e); errors.Is(err, unix.EILSEQ) && r.tree.form == disk.Portable {
			s.stored = disk.Escape(s.name)
			now, err = place(s, e)
		}
	}
	if err == nil {
		r.placed(e.path, path.Join(s.folder.stored, s.stored), now)
	}
	return err
}

func (s spot) remove() error {
	if s.now.Opaque && s.tree.form == disk.Portable {
		sub, err := s.enter(s.name, 0o700)
		if err != nil {
			return err
		}
		if err = sub.list(); err == nil && len(sub.names) == 0 {
			err = disk.Portable.SetOpaque(sub.file, false)
		}
		if sub.close(); err != nil {
			return err
		}
	}
	err := s.Remove(s.stored)
	if errors.Is(err, fs.ErrExist) {
		return errNotEmpty
	} else if err == nil {
		s.note(s.name, "")
	}
	return err
}

func (r *receiver) makeFolder(s spot, e entry) (stamp, error) {
	want := stamp{Kind: directory, Perm: e.perm, Opaque: e.opaque}
	if s.now.Kind == absent {
		if err := s.Mkdir(s.stored, 0o700); err != nil {
			return want, err
		}
		s.note(s.name, s.stored)
		if r.owner != nil {
			if err := s.Lchown(s.stored, r.owner.uid, r.owner.gid); err != nil {
				return want, err
			}
		}
	} else if s.now == want {
		return want, nil
	} else if s.name == "." {
		return want, s.file.Chmod(e.perm)
	}
	sub, err := s.enter(s.name, 0o700)
	if err != nil {
		return want, err
	}
	defer sub.close()
	if sub.restore = nil; r.tree.layered {
		err = r.tree.form.SetOpaque(sub.file, e.opaque)
	}
	return want, cmp.Or(err, sub.file.Chmod(e.perm))
}

func (r *receiver) move(s spot, e entry) (stamp, error) {
	var staged unix.Stat_t
	err := unix.Lstat(r.staged(), &staged)
	if err == nil && r.tree.only != "" && s.now.Kind == regular {
		// A mount of one file would go on showing the old one.
		err = r.copyInto(e)(s.openFile(s.stored, unix.O_WRONLY|unix.O_TRUNC))
	} else if err == nil {
		if err = unix.Renameat(unix.AT_FDCWD, r.staged(), int(s.file.Fd()), s.stored); errors.Is(err, unix.EXDEV) && e.kind != whiteout {
			err = r.moveAcross(s, e)
		}
	}
	if err != nil {
		return stamp{}, err
	}
	s.note(s.name, s.stored)
	now, err := s.stat(s.stored)
	// File systems round times, but a program that has written at once leaves a time of its own.
	if now.Kind == regular && (now.Size != e.size || now.Inode == staged.Ino && now.Modified != staged.Mtim.Nano()) {
		now.Changed = -1
	}
	return now, err
}

func (r *receiver) moveAcross(s spot, e entry) (err error) {
	part := disk.PartPrefix + rand.Text()
	if e.kind == symlink {
		err = s.Symlink(e.target, part)
	} else if err = r.copyInto(e)(s.OpenFile(part, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)); err == nil {
		err = s.Chtimes(part, time.Time{}, time.Unix(0, e.modified))
	}
	if err == nil {
		err = s.Rename(part, s.stored)
	}
	if err != nil {
		_ = s.Remove(part) // it may never have been made
	}
	return err
}

// copyInto returns a function that can take the two results of an open.
func (r *receiver) copyInto(e entry) func(*os.File, error) error {
	return func(to *os.File, err error) error {
		if err != nil {
			return err
		}
		from, err := r.openStaged()
		if err == nil {
			_, err = io.Copy(to, from)
			from.Close()
		}
		// One may be allowed to write another's file, but not to change its mode.
		if modeErr := to.Chmod(e.perm); !errors.Is(modeErr, fs.ErrPermission) {
			err = cmp.Or(err, modeErr)
		}
		return cmp.Or(err, to.Close())
	}
}

func (r *receiver) openStaged() (*os.File, error) {
	info, err := os.Lstat(r.staged())
	if err == nil && info.Mode()&0o400 == 0 {
		if err = os.Chmod(r.staged(), 0o400); err == nil {
			defer os.Chmod(r.staged(), info.Mode()) //nolint:errcheck // it has just worked
		}
	}
	if err != nil {
		return nil, err
	}
	return os.Open(r.staged())
}

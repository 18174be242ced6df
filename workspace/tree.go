package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/workspace/internal/layer"
)

// A tree is a folder that is read without following links.
type tree struct {
	*os.Root
	// ours means that a mode which shuts the owner out may be lifted for a moment.
	ours   bool
	lifted []func() error
}

func openTree(dir string, ours bool) (*tree, error) {
	root, err := os.OpenRoot(dir)
	if info, statErr := os.Lstat(dir); ours && errors.Is(err, fs.ErrPermission) && statErr == nil {
		if err = os.Chmod(dir, info.Mode()|0o700); err == nil {
			root, err = os.OpenRoot(dir)
		}
	}
	if err != nil {
		return nil, err
	}
	return &tree{Root: root, ours: ours}, nil
}

func (t *tree) close() (err error) {
	for _, restore := range slices.Backward(t.lifted) {
		err = errors.Join(err, restore())
	}
	return errors.Join(err, t.Close())
}

// A version is what one tree has at a path. The zero value is nothing.
type version struct {
	tree *tree
	name string
	mode fs.FileMode // type and permissions
	size int64
}

func (v version) exists() bool { return v.tree != nil }
func (v version) isDir() bool  { return v.exists() && v.mode.IsDir() }
func (v version) isLink() bool { return v.mode.Type() == fs.ModeSymlink }

// isFile is true of all that a patch can hold.
func (v version) isFile() bool { return v.exists() && (v.mode.IsRegular() || v.isLink()) }

// stat looks at name, whose parents the caller knows to be folders.
func (t *tree) stat(name string) (version, error) {
	info, err := t.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return version{}, nil
	} else if err != nil {
		return version{}, err
	}
	return version{t, name, info.Mode() & (fs.ModeType | fs.ModePerm), info.Size()}, nil
}

// lookUp is stat for any name. If a parent is no folder, it returns that parent as blocker.
func (t *tree) lookUp(name string) (v, blocker version, err error) {
	for _, dir := range parents(name) {
		if blocker, err = t.stat(dir); err != nil || !blocker.isDir() {
			return version{}, blocker, err
		}
	}
	v, err = t.stat(name)
	return v, version{}, err
}

func (v version) openFile() (*os.File, error) {
	need := fs.FileMode(0o400)
	if v.isDir() {
		need = 0o500
	}
	if t := v.tree; t.ours && v.mode&need != need {
		if err := t.Chmod(v.name, v.mode.Perm()|need); err != nil {
			return nil, err
		}
		t.lifted = append(t.lifted, func() error { return t.Chmod(v.name, v.mode.Perm()) })
	}
	// A running session could put a FIFO here, which must not block.
	f, err := v.tree.OpenFile(v.name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || info.Mode().Type() != v.mode.Type() {
		f.Close()
		return nil, fmt.Errorf("%s changed while it was read", v.name)
	}
	return f, nil
}

// open gives a file's content, or a link's target.
func (v version) open() (io.ReadCloser, error) {
	if v.isLink() {
		target, err := v.tree.Readlink(v.name)
		return io.NopCloser(strings.NewReader(target)), err
	}
	return v.openFile()
}

// list returns the sorted names in a folder, and whether an overlay would hide the layers beneath it.
func (v version) list() (names []string, opaque bool, err error) {
	if !v.isDir() {
		return nil, false, nil
	}
	f, err := v.openFile()
	if err != nil {
		return nil, false, err
	}
	defer f.Close()
	var mark [1]byte
	n, _ := unix.Fgetxattr(int(f.Fd()), layer.OpaqueAttr, mark[:]) // most have none
	names, err = f.Readdirnames(-1)
	slices.Sort(names)
	return names, n == 1 && mark[0] == 'y', err
}

func (v version) child(base string) (version, error) {
	if !v.isDir() {
		return version{}, nil
	}
	return v.tree.stat(path.Join(v.name, base))
}

// equal compares content too, because an overlay also copies files that were only opened for writing.
func (v version) equal(w version) (bool, error) {
	if !v.exists() || !w.exists() {
		return v.exists() == w.exists(), nil
	}
	if !v.isFile() || v.mode != w.mode || v.size != w.size {
		return false, nil
	}
	a, err := v.open()
	if err != nil {
		return false, err
	}
	defer a.Close()
	b, err := w.open()
	if err != nil {
		return false, err
	}
	defer b.Close()
	size := min(v.size+1, 128<<10)
	for x, y := make([]byte, size), make([]byte, size); ; {
		n, errA := io.ReadFull(a, x)
		m, errB := io.ReadFull(b, y)
		for _, err := range []error{errA, errB} {
			if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
				return false, err
			}
		}
		if same := bytes.Equal(x[:n], y[:m]); !same || errA != nil {
			return same, nil
		}
	}
}

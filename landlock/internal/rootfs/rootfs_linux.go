// Package rootfs builds the sandbox's root from an allow-list and moves into it.
//
// Every path is opened without following links, because an earlier run may
// have planted some in the folders that a session keeps.
package rootfs

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/landlock/internal/wire"
	"github.com/oxpen/oxpen/sandbox"
)

// A Root is what was built. Landlock repeats its lists as a second layer.
type Root struct {
	Readable, Writable []string
	Skipped            []*sandbox.MountError
	Control            int // the listener at sandbox.ControlSocket
	// Canary is a file at the top of the root, which has no name any more and is in neither list.
	Canary int

	fd int
}

// A step puts one thing at a path.
type step struct {
	path     string
	optional bool
	do       func() error
}

const (
	ownDir    = "/run/oxpen"
	emptyDir  = ownDir + "/empty"
	emptyFile = ownDir + "/files/empty"
)

// Begin builds the parts that every root has, while the supervisor is still choosing the rest.
func Begin() (*Root, error) {
	r := &Root{Readable: []string{ownDir}}
	if err := r.begin(); err != nil {
		return nil, fmt.Errorf("making the sandbox's root: %w", err)
	}
	return r, r.take(r.kernelSteps())
}

// Enter adds what setup asks for, and makes the root the caller's. The host's is then gone.
// It takes over borrowed, which has a detached mount for each that is Borrowed.
func (r *Root) Enter(setup wire.Setup, borrowed []int) error {
	steps := []step{r.scratch("/var/tmp")}
	if setup.HostRoot {
		steps = append(steps, step{path: "/proc", do: r.guardProc})
	}
	for _, m := range setup.Mounts {
		do := func() error { return r.mount(m) }
		if m.Kind == sandbox.Borrowed {
			mount := borrowed[0]
			borrowed, r.Writable = borrowed[1:], append(r.Writable, m.Path)
			do = func() error { return r.attach(m.Path)(mount, nil) }
		}
		steps = append(steps, step{m.Path, m.Optional, do})
	}
	if err := r.take(append(steps, r.etcSteps(setup)...)); err != nil {
		return err
	}
	if err := r.finish(); err != nil {
		return fmt.Errorf("entering the sandbox's root: %w", err)
	}
	return nil
}

// Lend returns a detached copy of what is mounted at name and beneath it, once the root is entered.
func Lend(name string) (int, error) { return clone(unix.AT_FDCWD, name, writable) }

func (r *Root) take(steps []step) error {
	// A parent's path sorts before its children's.
	slices.SortStableFunc(steps, func(a, b step) int { return strings.Compare(a.path, b.path) })
	for _, s := range steps {
		if err := s.do(); err != nil {
			failure := &sandbox.MountError{Path: s.path, Cause: err.Error()}
			if _, ok := errors.AsType[*sandbox.UnsupportedError](err); ok {
				return err
			} else if !s.optional {
				return failure
			}
			r.Skipped = append(r.Skipped, failure)
		}
	}
	return nil
}

// begin mounts the new root on top of the old. Absolute paths still start
// from the old one, so the host's stay in reach until finish.
func (r *Root) begin() (err error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if r.fd, err = newFS("tmpfs", writable, "mode=0755"); err != nil {
		return err
	}
	if err := unix.MoveMount(r.fd, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return err
	}
	if err := errors.Join(r.create(emptyDir, true), r.create(emptyFile, false), unix.Fchdir(r.fd)); err != nil {
		return err
	}
	const canary = "/canary"
	if r.Canary, err = place(r.fd, canary, false); err != nil {
		return err
	} else if err := unix.Unlinkat(r.fd, inside(canary), 0); err != nil {
		return err
	}
	if r.Control, err = unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
		return err
	}
	return errors.Join(unix.Bind(r.Control, &unix.SockaddrUnix{Name: inside(sandbox.ControlSocket)}), unix.Listen(r.Control, 16))
}

func (r *Root) finish() error {
	defer unix.Close(r.fd)
	if err := unix.MountSetattr(r.fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: readOnly}); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return err
	}
	return unix.Chdir("/")
}

func (r *Root) create(name string, dir bool) error {
	fd, err := place(r.fd, name, dir)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

// attach returns a function that puts a detached mount at name, so that it can take a call's two results.
func (r *Root) attach(name string) func(int, error) error {
	return func(mount int, err error) error {
		if err != nil {
			return err
		}
		defer unix.Close(mount)
		target, err := place(r.fd, name, isDir(mount))
		if err != nil {
			return err
		}
		defer unix.Close(target)
		return moveMount(mount, target)
	}
}

func (r *Root) mount(m sandbox.Mount) error {
	var err error
	granted := &r.Readable
	switch m.Kind {
	case sandbox.Mask:
		return r.cover(m.Path, emptyFile)
	case sandbox.Protect:
		return r.protect(m.Path)
	case sandbox.Link:
		return r.link(m.Path, m.Source)
	case sandbox.System:
		err = r.attach(m.Path)(clone(unix.AT_FDCWD, m.Source, readOnly))
	case sandbox.ReadOnly:
		err = r.attach(m.Path)(r.withoutSockets(m.Source))
	case sandbox.Writable:
		granted, err = &r.Writable, r.attach(m.Path)(clone(unix.AT_FDCWD, m.Source, writable))
	case sandbox.Overlay:
		if m.Upper != "" {
			granted = &r.Writable
		}
		err = r.attach(m.Path)(r.layered(m.Lower, m.Upper, m.Work))
		if err != nil && m.Optional && m.Upper != "" {
			r.Skipped = append(r.Skipped, &sandbox.MountError{Path: m.Path, Cause: err.Error()})
			err = r.attach(m.Path)(clone(unix.AT_FDCWD, m.Upper, writable))
		}
	default:
		err = fmt.Errorf("unknown kind of mount %d", m.Kind)
	}
	if err == nil {
		*granted = append(*granted, m.Path)
	}
	return err
}

// withoutSockets shows a folder through an overlay, which has inodes of its
// own. A read-only bind would not stop a connection to a socket in it.
func (r *Root) withoutSockets(source string) (int, error) {
	var st unix.Stat_t
	if err := unix.Lstat(source, &st); err != nil {
		return -1, err
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return clone(unix.AT_FDCWD, source, readOnly)
	case unix.S_IFDIR:
		return r.layered([]string{source}, "", "")
	}
	return -1, errors.New("only files and folders can be shown read-only")
}

func (r *Root) layered(lower []string, upper, work string) (int, error) {
	names := lower
	if upper != "" {
		names = slices.Concat(lower, []string{upper, work})
	} else if len(lower) == 1 {
		// An overlay needs two layers. The working directory is the new root.
		lower = []string{lower[0], inside(emptyDir)}
		names = lower
	}
	var fds []int
	for _, name := range names {
		fd, err := openPath(unix.AT_FDCWD, name)
		if err != nil {
			return -1, fmt.Errorf("%s: %w", name, err)
		}
		defer unix.Close(fd)
		fds = append(fds, fd)
	}
	n, fds := len(lower), append(fds, -1, -1) // -1 stands for no upper layer
	fd, err := overlay(fds[:n], fds[n], fds[n+1])
	if errors.Is(err, unix.EINVAL) {
		err = fmt.Errorf("an overlay cannot be made of it, as when another file system is mounted inside it (%w)", err)
	}
	return fd, err
}

// ifPresent calls do with name opened. What is absent needs no hiding.
func (r *Root) ifPresent(name string, do func(target int) (mount int, err error)) error {
	target, err := openPath(r.fd, inside(name))
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(target)
	mount, err := do(target)
	if err != nil {
		return err
	}
	defer unix.Close(mount)
	return moveMount(mount, target)
}

// cover puts a file of the root's own over name, even if name is a link. A folder gets an empty one.
func (r *Root) cover(name, with string) error {
	return r.ifPresent(name, func(target int) (int, error) {
		if isDir(target) {
			with = emptyDir
		}
		return clone(r.fd, inside(with), readOnly)
	})
}

func (r *Root) protect(name string) error {
	return r.ifPresent(name, func(int) (int, error) { return clone(r.fd, inside(name), readOnly) })
}

func (r *Root) link(name, to string) error {
	parent, err := place(r.fd, path.Dir(name), true)
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	buf := make([]byte, unix.PathMax)
	if n, err := unix.Readlinkat(parent, path.Base(name), buf); err == nil {
		if string(buf[:n]) == to {
			return nil
		}
		if err := unix.Unlinkat(parent, path.Base(name), 0); err != nil {
			return err
		}
	}
	return unix.Symlinkat(to, parent, path.Base(name))
}

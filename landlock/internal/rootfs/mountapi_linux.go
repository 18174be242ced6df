package rootfs

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	writable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = writable | unix.MOUNT_ATTR_RDONLY
)

// openPath opens name without following a link anywhere in it. If name itself
// is a link, it opens the link.
func openPath(dir int, name string) (int, error) {
	fd, err := unix.Openat2(dir, name, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if errors.Is(err, unix.ELOOP) {
		err = fmt.Errorf("a symbolic link is in the way: %w", err)
	}
	return fd, err
}

func isDir(fd int) bool {
	var st unix.Stat_t
	return unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR
}

// clone returns a detached bind mount of name and of the mounts beneath it.
func clone(dir int, name string, attr uint64) (int, error) {
	source, err := openPath(dir, name)
	if err != nil {
		return -1, err
	}
	defer unix.Close(source)
	fd, err := unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return -1, err
	}
	if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attr}); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// newFS returns a detached mount of a new file system. Options are "flag" or "key=value".
func newFS(fsType string, attr int, options ...string) (int, error) {
	config, err := unix.Fsopen(fsType, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, fmt.Errorf("%s: %w", fsType, err)
	}
	defer unix.Close(config)
	for _, option := range append(options, "source="+fsType) {
		if key, value, ok := strings.Cut(option, "="); ok {
			err = unix.FsconfigSetString(config, key, value)
		} else {
			err = unix.FsconfigSetFlag(config, key)
		}
		if err != nil {
			break
		}
	}
	if err == nil {
		err = unix.FsconfigCreate(config)
	}
	fd := -1
	if err == nil {
		fd, err = unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, attr)
	}
	if err != nil {
		return -1, fmt.Errorf("mounting %s: %w", fsType, err)
	}
	return fd, nil
}

// overlay names its layers by descriptor, which needs no escaping and keeps
// the host's paths out of the sandbox's mount table.
func overlay(lower []int, upper, work int) (int, error) {
	name := func(fd int) string { return fmt.Sprintf("/proc/self/fd/%d", fd) }
	names := make([]string, len(lower))
	for i, fd := range lower {
		names[i] = name(fd)
	}
	options := []string{"userxattr", "lowerdir=" + strings.Join(names, ":")}
	if upper < 0 {
		return newFS("overlay", readOnly, options...)
	}
	// Without volatile, unmounting waits for every program's dirty pages.
	return newFS("overlay", writable, append(options, "volatile", "upperdir="+name(upper), "workdir="+name(work))...)
}

// inside turns a path in the sandbox into one relative to its root.
func inside(name string) string { return path.Join(".", name) }

// place opens name beneath root, and makes it and its parents if they are missing.
func place(root int, name string, dir bool) (int, error) {
	fd, err := openPath(root, inside(name))
	if !errors.Is(err, unix.ENOENT) {
		return fd, err
	}
	parent, err := place(root, path.Dir(name), true)
	if err != nil {
		return -1, err
	}
	defer unix.Close(parent)
	if dir {
		err = unix.Mkdirat(parent, path.Base(name), 0o755)
	} else {
		err = unix.Mknodat(parent, path.Base(name), unix.S_IFREG|0o644, 0)
	}
	if err != nil {
		return -1, err
	}
	return openPath(parent, path.Base(name))
}

func moveMount(mount, target int) error {
	return unix.MoveMount(mount, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

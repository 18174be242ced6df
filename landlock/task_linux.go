package landlock

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A task is a thread of the sandbox that waits in a system call. Its other
// threads can change what is read here, so none of it may guard a boundary.
type task struct {
	tid   int
	group int      // its process, as the supervisor sees it; set by describe
	root  *os.File // if it is known to be init's
	pages *pages
	pidfd *int // kept by describe, if the kernel answers questions on one
}

func (t *task) release() {
	if t.pidfd != nil {
		unix.Close(*t.pidfd)
	}
}

const (
	pageSize = 4096 // divides every page size
	// maxArguments bounds what is recorded of a command line, in bytes.
	maxArguments = 64 << 10
)

func (t *task) proc(name string) string { return "/proc/" + strconv.Itoa(t.tid) + "/" + name }

// pages holds the last few that were read. Each call uses them afresh, since new memory is slow to touch.
type pages struct {
	read  int
	start [4]uint64
	data  [4][pageSize]byte
}

// memory returns the bytes from addr to the end of its page. They are good until the next call.
func (t *task) memory(addr uint64) ([]byte, error) {
	p, start := t.pages, addr&^(pageSize-1)
	i := slices.Index(p.start[:min(p.read, len(p.start))], start)
	if i < 0 {
		i = p.read % len(p.start)
		local := []unix.Iovec{{Base: &p.data[i][0], Len: pageSize}}
		if _, err := unix.ProcessVMReadv(t.tid, local, []unix.RemoteIovec{{Base: uintptr(start), Len: pageSize}}, 0); err != nil {
			return nil, err
		}
		p.start[i], p.read = start, p.read+1
	}
	return p.data[i][addr-start:], nil
}

// cString reads a string, or its first limit bytes.
func (t *task) cString(addr uint64, limit int) (string, error) {
	var s []byte
	for len(s) < limit {
		data, err := t.memory(addr + uint64(len(s)))
		if err != nil {
			return "", err
		}
		data, _, ended := bytes.Cut(data, []byte{0})
		if s = append(s, data...); ended {
			break
		}
	}
	return string(s[:min(len(s), limit)]), nil
}

func (t *task) pointer(addr uint64) (uint64, error) {
	var word []byte
	for len(word) < 8 {
		data, err := t.memory(addr + uint64(len(word)))
		if err != nil {
			return 0, err
		}
		word = append(word, data[:min(len(data), 8)]...)
	}
	return binary.NativeEndian.Uint64(word), nil
}

// arguments reads an argv. One that is cut short ends with "…".
func (t *task) arguments(argv uint64) (args []string, err error) {
	for room := maxArguments; argv != 0; argv += 8 {
		if room <= 0 {
			return append(args, "…"), nil
		}
		addr, err := t.pointer(argv)
		if err != nil || addr == 0 {
			return args, err
		}
		arg, err := t.cString(addr, room)
		if err != nil {
			return nil, err
		}
		args, room = append(args, arg), room-len(arg)-8
	}
	return nil, nil
}

// absolute joins name to the directory descriptor. It does not clean the result, because of links.
func (t *task) absolute(dir int32, name string) string {
	if strings.HasPrefix(name, "/") {
		return name
	}
	link := "cwd"
	if dir != unix.AT_FDCWD {
		link = "fd/" + strconv.Itoa(int(dir))
	}
	base, err := os.Readlink(t.proc(link))
	if err != nil {
		base = "/proc/self/" + link
	}
	if name == "" {
		return base
	}
	return strings.TrimSuffix(base, "/") + "/" + strings.TrimPrefix(name, "./")
}

// perProcess reports whether name leads through a link that each process reads differently.
// Not all under a folder named dev does: many keep their checkouts in one.
func perProcess(name string) bool {
	if !strings.Contains(name, "/dev/") {
		return strings.Contains(name, "/proc/")
	}
	clean := path.Clean(name)
	return strings.Contains(name, "/proc/") || strings.Contains(name, "/dev/fd/") || strings.HasPrefix(clean, "/dev/fd/") || strings.HasPrefix(clean, "/dev/std")
}

// open opens an absolute path as the task would find it, but does not follow a last link.
func (t *task) open(name string, flags uint64) (int, error) {
	root := t.root
	if root == nil {
		var err error
		if root, err = os.OpenFile(t.proc("root"), unix.O_PATH, 0); err != nil {
			return -1, fmt.Errorf("no view of the task's root: %s", err.Error()) // not wrapped: ENOENT would mean name
		}
		defer root.Close()
	}
	return unix.Openat2(int(root.Fd()), name, &unix.OpenHow{Flags: flags | unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
}

// follow lists the files that name leads on to, if it is a link. missing means that it surely does not exist.
func (t *task) follow(name string) (links []string, missing bool) {
	const maxLinks = 8
	if fd, ok := strings.CutPrefix(strings.Replace(name, "/dev/fd/", "/proc/self/fd/", 1), "/proc/self/"); ok && !strings.Contains(fd, "..") {
		// This is how fexecve and a program that restarts itself name their file.
		if to, err := os.Readlink(t.proc(fd)); err == nil {
			return []string{to}, false
		}
	}
	var buf [unix.PathMax]byte
	for len(links) < maxLinks && !perProcess(name) {
		fd, err := t.open(name, 0)
		if err != nil {
			return links, links == nil && errors.Is(err, unix.ENOENT)
		}
		n, err := unix.Readlinkat(fd, "", buf[:])
		if unix.Close(fd); err != nil {
			break
		}
		if to := string(buf[:n]); strings.HasPrefix(to, "/") {
			name = to
		} else {
			name = name[:strings.LastIndex(name, "/")+1] + to
		}
		links = append(links, path.Clean(name))
	}
	return links, false
}

// tell writes to the task's standard error, if that takes it soon. waiting guards against a reused number.
func (t *task) tell(message string, waiting func() bool) {
	process, err := unix.PidfdOpen(t.group, 0)
	if err != nil {
		return
	}
	defer unix.Close(process)
	if !waiting() {
		return
	}
	stderr, err := unix.PidfdGetfd(process, 2, 0)
	if err != nil {
		return
	}
	defer unix.Close(stderr)
	// A write to a file of the kernel's would be made with this process's rights.
	var fs unix.Statfs_t
	if unix.Fstatfs(stderr, &fs) != nil || fs.Type == unix.PROC_SUPER_MAGIC || fs.Type == unix.SYSFS_MAGIC {
		return
	}
	if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(stderr), Events: unix.POLLOUT}}, 1000); n > 0 {
		_, _ = unix.Write(stderr, []byte(message[:min(len(message), pageSize)])) // `oxpen why` has it too
	}
}

func (t *task) isOverlayDir(name string) bool {
	fd, err := t.open(name, unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) == nil && fs.Type == unix.OVERLAYFS_SUPER_MAGIC
}

// sharesRootWith reports whether paths mean the same to the task as to another process.
func (t *task) sharesRootWith(pid int) bool {
	other := task{tid: pid}
	var a, b unix.Statx_t
	const mask = unix.STATX_MNT_ID | unix.STATX_INO
	return unix.Statx(unix.AT_FDCWD, t.proc("root"), 0, mask, &a) == nil &&
		unix.Statx(unix.AT_FDCWD, other.proc("root"), 0, mask, &b) == nil && a.Mnt_id == b.Mnt_id && a.Ino == b.Ino
}

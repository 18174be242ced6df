package landlock

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/sandbox"
)

// A task is a thread of the sandbox that waits in a system call. Its other
// threads can change what is read here, so none of it may guard a boundary.
type task struct {
	tid   int
	group int // its process, as the supervisor sees it; set by ids
	pages map[uint64][]byte
}

const (
	pageSize = 4096 // divides every page size
	// maxArguments bounds what is recorded of a command line, in bytes.
	maxArguments = 64 << 10
	// maxAncestors bounds the search for a parent that ran a command.
	maxAncestors = 16
)

func (t *task) proc(name string) string { return "/proc/" + strconv.Itoa(t.tid) + "/" + name }

// memory returns the bytes from addr to the end of its page.
func (t *task) memory(addr uint64) ([]byte, error) {
	start := addr &^ (pageSize - 1)
	page, ok := t.pages[start]
	if !ok {
		page = make([]byte, pageSize)
		local := []unix.Iovec{{Base: &page[0], Len: pageSize}}
		if _, err := unix.ProcessVMReadv(t.tid, local, []unix.RemoteIovec{{Base: uintptr(start), Len: pageSize}}, 0); err != nil {
			return nil, err
		}
		if t.pages == nil {
			t.pages = map[uint64][]byte{}
		}
		t.pages[start] = page
	}
	return page[addr-start:], nil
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
func perProcess(name string) bool {
	return strings.Contains(name, "/proc/") || strings.Contains(name, "/dev/")
}

// open opens an absolute path as the task would find it, but does not follow a last link.
func (t *task) open(name string, flags uint64) (int, error) {
	root, err := unix.Open(t.proc("root"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("no view of the task's root: %s", err.Error()) // not wrapped: ENOENT would mean name
	}
	defer unix.Close(root)
	return unix.Openat2(root, name, &unix.OpenHow{Flags: flags | unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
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
	for buf := make([]byte, unix.PathMax); len(links) < maxLinks && !perProcess(name); {
		fd, err := t.open(name, 0)
		if err != nil {
			return links, links == nil && errors.Is(err, unix.ENOENT)
		}
		n, err := unix.Readlinkat(fd, "", buf)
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

// ids returns the task's pid in the sandbox, and its parent's as the supervisor sees it.
func (t *task) ids() (pid, hostParent int, err error) {
	status, err := os.ReadFile(t.proc("status"))
	if err != nil {
		return 0, 0, err
	}
	field := func(name string, i int) int {
		_, rest, _ := bytes.Cut(status, []byte("\n"+name+":"))
		line, _, _ := bytes.Cut(rest, []byte("\n"))
		n := 0
		if words := bytes.Fields(line); i < len(words) {
			n, _ = strconv.Atoi(string(words[i]))
		}
		return n
	}
	t.group = field("NStgid", 0)
	// NStgid has one number for each pid namespace, from the supervisor's inwards.
	return field("NStgid", 1), field("PPid", 0), nil
}

// A processTree remembers which processes have run a command, in one bit each.
type processTree struct{ ran big.Int }

func (tree *processTree) reported(pid int) {
	if tree.ran.Bit(pid) == 0 {
		tree.ran.SetBit(&tree.ran, pid, 1)
	}
}

// describe passes over parents that only forked, such as subshells: no event names them.
func (tree *processTree) describe(t *task, p *sandbox.Process) error {
	pid, next, err := t.ids()
	if err != nil {
		return err
	}
	p.PID, p.Parent = pid, 1
	p.Dir, _ = os.Readlink(t.proc("cwd"))
	for range maxAncestors {
		ancestor := task{tid: next}
		// One that has ended has no pid.
		if pid, next, _ = ancestor.ids(); pid <= 1 {
			break
		}
		if tree.ran.Bit(pid) == 1 {
			p.Parent = pid
			break
		}
	}
	return nil
}

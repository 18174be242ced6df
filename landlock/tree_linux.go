package landlock

import (
	"bytes"
	"math/big"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/sandbox"
)

// maxAncestors bounds a walk from a process to its parents.
const maxAncestors = 16

// A processTree remembers which processes have run a command, in one bit each.
type processTree struct {
	ran       big.Int
	namespace *os.File // the sandbox's pid namespace
}

func (tree *processTree) reported(pid int) {
	if tree.ran.Bit(pid) == 0 {
		tree.ran.SetBit(&tree.ran, pid, 1)
	}
}

// describe passes over parents that only forked, such as subshells: no event names them.
func (tree *processTree) describe(t *task, p *sandbox.Process) error {
	own, err := tree.ids(t)
	if err != nil {
		return err
	}
	t.group, p.PID, p.Parent = own.group, own.inside, 1
	p.Dir, _ = os.Readlink(t.proc("cwd"))
	for next, depth := own.parent, 0; depth < maxAncestors; depth++ {
		pid := tree.inside(next)
		if pid <= 1 || tree.ran.Bit(pid) == 1 {
			p.Parent = max(pid, 1)
			break
		}
		ancestor := task{tid: next}
		found, _ := tree.ids(&ancestor) // one that has ended has no parent
		ancestor.release()
		next = found.parent
	}
	return nil
}

// ids are a thread's process as the sandbox numbers it, and that process and its parent as the supervisor does.
type ids struct{ inside, group, parent int }

func (tree *processTree) ids(t *task) (ids, error) {
	// Since Linux 6.13 these calls tell the same as /proc, in a fraction of the time.
	if fd, err := unix.PidfdOpen(t.tid, unix.PIDFD_THREAD); err == nil {
		if info := (unix.PidfdInfo{}); unix.IoctlPidfdInfo(fd, &info) == nil {
			t.pidfd = &fd
			return ids{tree.inside(t.tid), int(info.Tgid), int(info.Ppid)}, nil
		}
		unix.Close(fd)
	}
	return idsFromProc(t.tid)
}

// inside is 0 for a process that has ended.
func (tree *processTree) inside(tid int) int {
	if pid, _, errno := unix.Syscall(unix.SYS_IOCTL, tree.namespace.Fd(), unix.NS_GET_TGID_IN_PIDNS, uintptr(tid)); errno == 0 {
		return int(pid)
	}
	found, _ := idsFromProc(tid)
	return found.inside
}

func idsFromProc(tid int) (ids, error) {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(tid) + "/status")
	field := func(name string, i int) (n int) {
		_, rest, _ := bytes.Cut(status, []byte("\n"+name+":"))
		line, _, _ := bytes.Cut(rest, []byte("\n"))
		if words := bytes.Fields(line); i < len(words) {
			n, _ = strconv.Atoi(string(words[i]))
		}
		return n
	}
	// NStgid has one number for each pid namespace, from the supervisor's inwards.
	return ids{field("NStgid", 1), field("NStgid", 0), field("PPid", 0)}, err
}

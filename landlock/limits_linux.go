package landlock

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/landlock/internal/wire"
	"github.com/oxpen/oxpen/sandbox"
)

// limit holds a child of init to the spec's limits, before its first instruction. Init itself is not
// held to them: Go ends a program that cannot make a thread.
func (w *watcher) limit(t *task) error {
	limits := w.spec.Limits
	lower := func(resource int, soft, hard uint64) error {
		var now unix.Rlimit
		if err := unix.Prlimit(t.group, resource, nil, &now); err != nil || now.Cur <= soft && now.Max <= hard {
			return err
		}
		return unix.Prlimit(t.group, resource, &unix.Rlimit{Cur: min(now.Cur, soft), Max: min(now.Max, hard)}, nil)
	}
	var err error
	if limits.Processes > 0 {
		// In a user namespace the kernel counts only that one's tasks, of which init's are some.
		var init unix.Stat_t
		err = unix.Stat(fmt.Sprintf("/proc/%d/task", w.box.init.Pid), &init)
		soft := uint64(limits.Processes + max(int64(init.Nlink)-2, 0))
		w.maxProcesses, err = max(w.maxProcesses, soft), errors.Join(err, lower(unix.RLIMIT_NPROC, soft, soft+threadRoom))
	}
	if limits.FileSize > 0 {
		err = errors.Join(err, lower(unix.RLIMIT_FSIZE, uint64(limits.FileSize), uint64(limits.FileSize)))
	}
	if limits.CPUs > 0 && w.cpus == nil {
		var failure error
		w.cpus, failure = someCPUs(int(limits.CPUs))
		err = errors.Join(err, failure)
	}
	if w.cpus != nil {
		err = errors.Join(err, unix.SchedSetaffinity(t.tid, w.cpus))
	}
	return err
}

// someCPUs starts at a random one, so that sessions spread over the machine.
func someCPUs(n int) (*unix.CPUSet, error) {
	var all, some unix.CPUSet
	if err := unix.SchedGetaffinity(os.Getpid(), &all); err != nil {
		return nil, err
	}
	var numbers []int
	for i := 0; len(numbers) < all.Count(); i++ {
		if all.IsSet(i) {
			numbers = append(numbers, i)
		}
	}
	for i, first := 0, rand.IntN(len(numbers)); i < min(n, len(numbers)); i++ {
		some.Set(numbers[(first+i)%len(numbers)])
	}
	return &some, nil
}

// threadRoom lies between the soft limit on processes and the hard one. Only `oxpen why` and `oxpen
// request` get it, which like all Go programs cannot start without some threads.
const threadRoom = 64

// makeRoom lets the sandbox ask for help when it has used up its processes.
func (w *watcher) makeRoom(t *task, p sandbox.Process) {
	asks := p.Path == sandbox.BinDir+"/oxpen" && len(p.Args) > 1 && p.Args[0] != wire.StarterName && (p.Args[1] == "why" || p.Args[1] == "request")
	if now := (unix.Rlimit{}); asks && unix.Prlimit(t.group, unix.RLIMIT_NPROC, nil, &now) == nil {
		_ = unix.Prlimit(t.group, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: now.Max, Max: now.Max}, nil) // it may start without
	}
}

// setProcessLimit keeps every other program out of that room. To ask for it succeeds and changes
// nothing, because some programs raise each soft limit to the hard one.
func (w *watcher) setProcessLimit(id uint64, t *task, rlimit uint64) {
	switch soft, err := t.pointer(rlimit); {
	case err != nil:
		w.listener.Return(id, unix.EFAULT)
	case soft <= w.maxProcesses:
		w.listener.Continue(id)
	case soft <= w.maxProcesses+threadRoom:
		w.listener.Return(id, 0)
	default:
		w.listener.Return(id, unix.EPERM)
	}
}

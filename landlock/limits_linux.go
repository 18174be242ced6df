package landlock

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"

	"golang.org/x/sys/unix"
)

// limit holds a child of init to the spec's limits, before its first instruction. Init itself is not
// held to them: Go ends a program that cannot make a thread.
func (w *watcher) limit(t *task) error {
	limits := w.spec.Limits
	lower := func(resource int, to int64) error {
		var now unix.Rlimit
		if err := unix.Prlimit(t.group, resource, nil, &now); err != nil || now.Max <= uint64(to) {
			return err
		}
		return unix.Prlimit(t.group, resource, &unix.Rlimit{Cur: min(now.Cur, uint64(to)), Max: uint64(to)}, nil)
	}
	var err error
	if limits.Processes > 0 {
		// In a user namespace the kernel counts only that one's tasks, of which init's are some.
		var init unix.Stat_t
		err = unix.Stat(fmt.Sprintf("/proc/%d/task", w.box.init.Pid), &init)
		err = errors.Join(err, lower(unix.RLIMIT_NPROC, limits.Processes+max(int64(init.Nlink)-2, 0)))
	}
	if limits.FileSize > 0 {
		err = errors.Join(err, lower(unix.RLIMIT_FSIZE, limits.FileSize))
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

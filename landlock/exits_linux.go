package landlock

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// exits tells when processes end. It looks at new ones in batches, by when most have ended: a
// descriptor and a wake-up for each would slow every build.
type exits struct {
	ctx    context.Context
	exited func(pid int)

	mu      sync.Mutex
	fresh   map[int]int // the sandbox's pids, by the supervisor's
	watched atomic.Int32
}

const (
	exitBatch       = 10 * time.Millisecond
	maxWatchedExits = 512
)

func (e *exits) await(outside, inside int) {
	if e.exited == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.fresh == nil {
		e.fresh = map[int]int{}
		time.AfterFunc(exitBatch, e.look)
	}
	e.fresh[outside] = inside
}

func (e *exits) look() {
	e.mu.Lock()
	batch := e.fresh
	e.fresh = nil
	e.mu.Unlock()
	for outside, inside := range batch {
		if e.watched.Load() >= maxWatchedExits {
			return
		} else if fd, err := unix.PidfdOpen(outside, unix.PIDFD_NONBLOCK); err != nil {
			e.exited(inside)
		} else {
			e.watched.Add(1)
			go e.watch(os.NewFile(uintptr(fd), "a process"), inside)
		}
	}
}

func (e *exits) watch(process *os.File, pid int) {
	defer e.watched.Add(-1)
	defer process.Close()
	defer context.AfterFunc(e.ctx, func() { process.Close() })()
	raw, err := process.SyscallConn()
	if err == nil && raw.Read(func(fd uintptr) bool {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return n > 0
	}) == nil {
		e.exited(pid)
	}
}

package landlock

import (
	"context"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/landlock/internal/pid1"
	"github.com/oxpen/oxpen/sandbox"
)

// exits tells when and how processes end. It looks at new ones in batches, by when most have ended:
// a wake-up for each would slow every build.
type exits struct {
	ctx    context.Context
	exited func(pid int)
	reaped func([]sandbox.Exit)

	busy  sync.WaitGroup
	mu    sync.Mutex
	known map[int]bool // by the supervisor's pids: those that are fresh or watched
	fresh []awaited
	timer *time.Timer
}

type awaited struct {
	outside, inside int
	// pidfd is from before the process could end, or else the kernel would not keep its status. It may be noFD.
	pidfd int
}

const (
	exitBatch       = 10 * time.Millisecond
	maxWatchedExits = 512
	noFD            = -1

	pidfdInfoExit = 1 << 3 // PIDFD_INFO_EXIT
)

// await takes over the task's pidfd, if it needs that.
func (e *exits) await(t *task, inside int) {
	if e.exited == nil && e.reaped == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.known[t.group] {
		return
	}
	p := awaited{t.group, inside, noFD}
	if t.pidfd != nil && e.reaped != nil {
		if t.tid == t.group {
			p.pidfd, t.pidfd = *t.pidfd, nil
		} else if fd, err := unix.PidfdOpen(t.group, 0); err == nil {
			p.pidfd = fd // the exec ends the thread's own number
		}
	}
	if e.fresh == nil {
		e.busy.Add(1)
		e.timer = time.AfterFunc(exitBatch, e.look)
	}
	e.fresh, e.known[t.group] = append(e.fresh, p), true
}

// finish tells of all that have ended. It comes after the last await, and the end of ctx.
func (e *exits) finish() {
	if e.timer != nil && e.timer.Stop() {
		e.look()
	}
	e.busy.Wait()
}

func (e *exits) look() {
	defer e.busy.Done()
	e.mu.Lock()
	batch, watched := e.fresh, len(e.known)-len(e.fresh)
	e.fresh = nil
	e.mu.Unlock()
	var statuses []sandbox.Exit
	for _, p := range batch {
		exit, gone := p.status()
		if gone {
			statuses = append(statuses, exit)
		}
		fd, err := p.pidfd, error(nil)
		if fd == noFD {
			fd, err = unix.PidfdOpen(p.outside, 0)
		}
		switch {
		case gone || err != nil:
			e.tellExited(p)
		case watched < maxWatchedExits && unix.SetNonblock(fd, true) == nil:
			watched++
			e.busy.Go(func() { e.watch(os.NewFile(uintptr(fd), "a process"), p) })
			continue
		}
		if e.forget(p); err == nil {
			unix.Close(fd)
		}
	}
	if len(statuses) > 0 {
		e.reaped(statuses)
	}
}

func (e *exits) tellExited(p awaited) {
	if e.exited != nil {
		e.exited(p.inside)
	}
}

func (e *exits) forget(p awaited) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.known, p.outside)
}

// status is known only once the parent has waited for the process.
func (p awaited) status() (exit sandbox.Exit, known bool) {
	info := unix.PidfdInfo{Mask: pidfdInfoExit}
	if p.pidfd == noFD || unix.IoctlPidfdInfo(p.pidfd, &info) != nil || info.Mask&pidfdInfoExit == 0 {
		return exit, false
	}
	return sandbox.Exit{PID: p.inside, Code: pid1.ExitCode(unix.WaitStatus(info.Exit_code))}, true
}

func (e *exits) watch(process *os.File, p awaited) {
	defer e.forget(p)
	defer process.Close()
	defer context.AfterFunc(e.ctx, func() { _ = process.SetReadDeadline(time.Unix(1, 0)) })() // it may be closed by now
	if !reaches(process, unix.POLLIN) {
		return
	}
	if e.tellExited(p); p.pidfd != noFD && reaches(process, unix.POLLHUP) {
		if exit, known := p.status(); known {
			e.reaped([]sandbox.Exit{exit})
		}
	}
}

// reaches waits for a pidfd to be readable, which is the end of its process, or hung up, which is
// when that has been waited for. At the deadline it looks once more.
func reaches(process *os.File, state int16) bool {
	raw, err := process.SyscallConn()
	if err != nil {
		return false
	}
	reached := false
	look := func(fd uintptr) {
		fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		_, _ = unix.Poll(fds, 0) // then it is not reached
		reached = fds[0].Revents&state != 0
	}
	if raw.Read(func(fd uintptr) bool { look(fd); return reached }) != nil {
		_ = raw.Control(look) // likewise
	}
	return reached
}

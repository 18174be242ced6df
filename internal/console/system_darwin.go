package console

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const getTermios, setTermios = unix.TIOCGETA, unix.TIOCSETA

// isAnonymousPipe tells a pipe from a FIFO, which is on a device.
func isAnonymousPipe(f *os.File) bool {
	var st unix.Stat_t
	return unix.Fstat(int(f.Fd()), &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFIFO && st.Dev == 0
}

func ready(fd int, events int16, timeout time.Duration) bool { return selected(fd, events, timeout) }

// readerGone waits for a pipe to lose its last reader.
func readerGone(pipe int, timeout time.Duration) bool { return brokenPipe(pipe, timeout) }

// allowExternal sets EXTPROC, which a change of settings passes over here.
func allowExternal(master int) error { return unix.IoctlSetPointerInt(master, unix.TIOCEXT, 1) }

// hasUnreadInput need not be asked: here a terminal keeps Ctrl-D apart from the lines before it, even with EXTPROC.
func hasUnreadInput(int) bool { return false }

// stop suspends this process, and returns when it is continued. Go cannot bring back the default
// action of SIGTSTP, so this does what that would: nothing, where no shell could resume the job.
func stop(wholeJob bool) {
	self := unix.Getpid()
	if info, err := unix.SysctlKinfoProc("kern.proc.pid", self); err != nil || info.Eproc.Jobc == 0 {
		return
	}
	if wholeJob {
		job, _ := unix.SysctlKinfoProcSlice("kern.proc.pgrp", unix.Getpgrp()) // then the others run on
		for _, p := range job {
			if pid := int(p.Proc.P_pid); pid != self && pid > 0 {
				_ = unix.Kill(pid, unix.SIGTSTP) // it may have ended
			}
		}
	}
	_ = unix.Kill(self, unix.SIGSTOP)
}

// DropInput forgets what has been typed and not yet read.
func DropInput() { _ = unix.IoctlSetPointerInt(0, unix.TIOCFLUSH, unix.TCIFLUSH) } // there may be no terminal

package console

import (
	"os"

	"golang.org/x/sys/unix"
)

const getTermios, setTermios = unix.TIOCGETA, unix.TIOCSETA

// isAnonymousPipe is false for all, so that every stream is relayed.
func isAnonymousPipe(*os.File) bool { return false }

// hasUnreadInput cannot be told from the master here.
func hasUnreadInput(int) bool { return false }

// stop suspends this process, and returns when it is continued.
func stop(wholeJob bool) {
	pid := unix.Getpid()
	if wholeJob {
		pid = 0
	}
	_ = unix.Kill(pid, unix.SIGSTOP)
}

// DropInput forgets what has been typed and not yet read.
func DropInput() { _ = unix.IoctlSetPointerInt(0, unix.TIOCFLUSH, unix.TCIFLUSH) } // there may be no terminal

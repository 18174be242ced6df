package console

import (
	"os"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const getTermios, setTermios = unix.TCGETS, unix.TCSETS

// DropInput forgets what has been typed and not yet read.
func DropInput() { _ = unix.IoctlSetInt(0, unix.TCFLSH, unix.TCIFLUSH) } // there may be no terminal

// isAnonymousPipe tells a pipe from a FIFO, whose descriptor leads to a file of the host.
func isAnonymousPipe(f *os.File) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(int(f.Fd()), &fs) == nil && fs.Type == unix.PIPEFS_MAGIC
}

func ready(fd int, events int16, timeout time.Duration) bool { return polled(fd, events, timeout) }

// readerGone waits for a pipe to lose its last reader.
func readerGone(pipe int, timeout time.Duration) bool { return polled(pipe, 0, timeout) }

// allowExternal has nothing to do: here EXTPROC is a setting like any other.
func allowExternal(int) error { return nil }

// hasUnreadInput looks at the other end of a pseudo-terminal.
func hasUnreadInput(master int) bool {
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_RDONLY|unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno != 0 {
		return false
	}
	defer unix.Close(int(peer))
	return ready(int(peer), unix.POLLIN, 0)
}

// A sigaction is the kernel's struct, with the handler first.
type sigaction [4]uintptr

const sigDefault, sigIgnore = 0, 1

func swapAction(next sigaction) (old sigaction) {
	const maskSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGTSTP), uintptr(unsafe.Pointer(&next)), uintptr(unsafe.Pointer(&old)), maskSize, 0, 0)
	return old
}

// stop suspends this process by SIGTSTP, and returns when it is continued. Unlike SIGSTOP, that
// is ignored where no shell could resume it. os/signal cannot bring back the default action.
func stop(wholeJob bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer swapAction(swapAction(sigaction{sigIgnore}))
	if wholeJob {
		_ = unix.Kill(0, unix.SIGTSTP)
	}
	swapAction(sigaction{sigDefault})
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGTSTP)
}

// Package seccomp refuses a short table of system calls and reports a few others to the supervisor.
package seccomp

import "golang.org/x/sys/unix"

// refused are calls that reach past the namespaces, or into parts of the kernel that no build needs.
var refused = []struct {
	call  uint32
	errno unix.Errno
	why   string
}{
	{unix.SYS_IO_URING_SETUP, unix.ENOSYS, "queued operations bypass this filter; ENOSYS lets runtimes fall back"},
	{unix.SYS_IO_URING_ENTER, unix.ENOSYS, "as io_uring_setup"},
	{unix.SYS_IO_URING_REGISTER, unix.ENOSYS, "as io_uring_setup"},
	{unix.SYS_KEYCTL, unix.EPERM, "the inherited session keyring may hold the user's credentials"},
	{unix.SYS_ADD_KEY, unix.EPERM, "it would write to the user's keyring"},
	{unix.SYS_REQUEST_KEY, unix.EPERM, "it reads the user's keyring, and can start a helper on the host"},
	{unix.SYS_BPF, unix.EPERM, "it loads code into the kernel"},
	{unix.SYS_PERF_EVENT_OPEN, unix.EPERM, "its counters can observe the host"},
	{unix.SYS_USERFAULTFD, unix.EPERM, "it can stall the kernel, or the supervisor, in the middle of a read"},
	{unix.SYS_SYSLOG, unix.EPERM, "the kernel's log is the host's"},
	{unix.SYS_OPEN_BY_HANDLE_AT, unix.EPERM, "a handle names a file without passing through the sandbox's root"},
}

// refusedIoctls type into a terminal.
var refusedIoctls = []uint32{unix.TIOCSTI, unix.TIOCLINUX}

// families are those that a network namespace confines. Others, such as vsock, are not.
var families = []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}

// A Call is a system call that the supervisor is told about.
type Call uint8

// The calls that wait for the supervisor.
const (
	Unknown Call = iota
	Execve
	Execveat
	Rename
	Renameat
	Renameat2
	Clone   // only with CLONE_NEWUSER
	Unshare // likewise
	Open    // this and the next only with [Options].Opens
	Creat
	Openat
	Openat2
	Setrlimit // only to set RLIMIT_NPROC, with [Options].Counted
	Prlimit   // likewise
)

var (
	watched = append([]watch{
		{unix.SYS_EXECVE, Execve}, {unix.SYS_EXECVEAT, Execveat},
		{unix.SYS_RENAMEAT, Renameat}, {unix.SYS_RENAMEAT2, Renameat2},
	}, archWatched...)
	namespaceCalls = []watch{{unix.SYS_CLONE, Clone}, {unix.SYS_UNSHARE, Unshare}}
	limitCalls     = []watch{{unix.SYS_SETRLIMIT, Setrlimit}, {unix.SYS_PRLIMIT64, Prlimit}}
	opens          = append([]watch{{unix.SYS_OPENAT, Openat}, {unix.SYS_OPENAT2, Openat2}}, archOpens...)
)

type watch struct {
	number uint32
	call   Call
}

package seccomp

import (
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/sandbox"
)

// Offsets in struct seccomp_data. An argument's is that of its low half, which
// is all that the kernel reads of an int.
const (
	numberOffset = 0
	archOffset   = 4
	arg0Offset   = 16
	arg1Offset   = 24
	arg2Offset   = 32

	x32Bit = 0x40000000
)

var (
	allow  = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	notify = bpf.RetConstant{Val: unix.SECCOMP_RET_USER_NOTIF}
)

func fail(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

// when runs body, which must return, if the loaded value passes the test.
func when(test bpf.JumpTest, value uint32, body ...bpf.Instruction) []bpf.Instruction {
	return append([]bpf.Instruction{bpf.JumpIf{Cond: test, Val: value, SkipFalse: uint8(len(body))}}, body...)
}

// oneOf answers hit if the argument is among values, and miss if not.
func oneOf(offset uint32, values []uint32, hit, miss bpf.Instruction) []bpf.Instruction {
	body := []bpf.Instruction{load(offset)}
	for _, value := range values {
		body = append(body, when(bpf.JumpEqual, value, hit)...)
	}
	return append(body, miss)
}

// Options are how one sandbox's filter differs from another's.
type Options struct {
	Nested  bool // it may make user namespaces
	Pinned  bool // it may not choose its processors
	Opens   bool // each open waits for the supervisor
	Counted bool // and so does each change to the limit on processes
}

func program(o Options) []bpf.Instruction {
	p := []bpf.Instruction{load(archOffset)}
	add := func(test bpf.JumpTest, value uint32, body ...bpf.Instruction) {
		p = append(p, when(test, value, body...)...)
	}
	// The 32-bit interfaces have other numbers, which would slip past the tables.
	add(bpf.JumpNotEqual, auditArch, bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS})
	p = append(p, load(numberOffset))
	add(bpf.JumpGreaterOrEqual, x32Bit, fail(unix.ENOSYS))

	add(bpf.JumpEqual, unix.SYS_IOCTL, oneOf(arg1Offset, refusedIoctls, fail(unix.EPERM), allow)...)
	for _, call := range []uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR} {
		add(bpf.JumpEqual, call, oneOf(arg0Offset, families, allow, fail(unix.EAFNOSUPPORT))...)
	}
	for _, r := range refused {
		add(bpf.JumpEqual, r.call, fail(r.errno))
	}
	for _, w := range watched {
		add(bpf.JumpEqual, w.number, notify)
	}
	if o.Opens {
		for _, w := range opens {
			add(bpf.JumpEqual, w.number, notify)
		}
	}
	if o.Counted {
		add(bpf.JumpEqual, unix.SYS_SETRLIMIT, oneOf(arg0Offset, []uint32{unix.RLIMIT_NPROC}, notify, allow)...)
		// With a null pointer for the new limit, it only reads.
		add(bpf.JumpEqual, unix.SYS_PRLIMIT64, slices.Concat(
			[]bpf.Instruction{load(arg1Offset)}, when(bpf.JumpNotEqual, unix.RLIMIT_NPROC, allow),
			[]bpf.Instruction{load(arg2Offset + 4)}, when(bpf.JumpNotEqual, 0, notify),
			oneOf(arg2Offset, []uint32{0}, allow, notify))...)
	}
	if o.Pinned {
		add(bpf.JumpEqual, unix.SYS_SCHED_SETAFFINITY, fail(unix.EPERM))
	}
	if !o.Nested {
		for _, w := range namespaceCalls {
			add(bpf.JumpEqual, w.number, load(arg0Offset), bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: unix.CLONE_NEWUSER, SkipFalse: 1}, notify, allow)
		}
		// A filter cannot read clone3's flags. On ENOSYS, C libraries use clone.
		add(bpf.JumpEqual, unix.SYS_CLONE3, fail(unix.ENOSYS))
	}
	return append(p, allow)
}

// Install filters the calling thread and all that it starts. It returns the
// descriptor for [NewListener]. The thread must have no_new_privs.
func Install(o Options) (listener int, err error) {
	raw, err := bpf.Assemble(program(o))
	if err != nil {
		return -1, err
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, in := range raw {
		filter[i] = unix.SockFilter{Code: in.Op, Jt: in.Jt, Jf: in.Jf, K: in.K}
	}
	// With WAIT_KILLABLE_RECV a signal does not restart a call that is being recorded.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	prog := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&prog)))
	switch errno {
	case 0:
		return int(fd), nil
	case unix.EBUSY:
		return -1, &sandbox.UnsupportedError{
			Cause:  "recording commands needs a seccomp listener, and the sandbox or container around oxpen already has one",
			Remedy: "run oxpen outside it",
		}
	}
	return -1, &sandbox.UnsupportedError{
		Cause:  fmt.Sprintf("the kernel refused the seccomp filter: %v", errno),
		Remedy: "boot Linux 6.2 or later, built with CONFIG_SECCOMP_FILTER",
	}
}

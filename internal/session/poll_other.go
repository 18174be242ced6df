//go:build !linux

package session

import "golang.org/x/sys/unix"

const pollHangUp = unix.POLLHUP

func machineMemory() int64 {
	size, _ := unix.SysctlUint64("hw.memsize") // then there is no default
	return int64(size)
}

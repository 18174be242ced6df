package session

import "golang.org/x/sys/unix"

const pollHangUp = unix.POLLRDHUP

func machineMemory() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // then there is no default
	return int64(info.Totalram) * int64(info.Unit)
}

package console

import (
	"time"

	"golang.org/x/sys/unix"
)

// selected is polled by select(2), for POLLIN or POLLOUT. The poll of macOS refuses /dev/tty.
func selected(fd int, events int16, timeout time.Duration) bool {
	const setSize = 1024
	if fd < 0 || fd >= setSize {
		return polled(fd, events, timeout)
	}
	var read, write unix.FdSet
	if events == unix.POLLOUT {
		write.Set(fd)
	} else {
		read.Set(fd)
	}
	n, err := unix.Select(fd+1, &read, &write, nil, new(unix.NsecToTimeval(timeout.Nanoseconds())))
	return err == nil && n > 0 || err != nil && !transient(err)
}

// brokenPipe asks whether a pipe takes a write, since the poll of macOS reports only on what it is asked.
// It returns within the timeout, and early only if the pipe has lost its last reader.
func brokenPipe(pipe int, timeout time.Duration) bool {
	asked := []unix.PollFd{{Fd: int32(pipe), Events: unix.POLLOUT}}
	if _, err := unix.Poll(asked, 0); err == nil && asked[0].Revents&^unix.POLLOUT != 0 {
		return true
	}
	time.Sleep(timeout)
	return false
}

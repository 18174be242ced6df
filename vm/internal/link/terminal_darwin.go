package link

import (
	"os"

	"golang.org/x/sys/unix"
)

type flags = uint64

const (
	getTermios, setTermios = unix.TIOCGETA, unix.TIOCSETA
	noKey                  = 0xff
)

// Drain comes before a pseudo-terminal is closed, which here would drop what its master has not read.
func Drain(f *os.File) {
	_ = Control(f, func(fd int) error { return unix.IoctlSetInt(fd, unix.TIOCDRAIN, 0) }) // the master may be gone
}

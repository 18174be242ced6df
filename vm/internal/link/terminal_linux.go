package link

import (
	"os"

	"golang.org/x/sys/unix"
)

type flags = uint32

const (
	getTermios, setTermios = unix.TCGETS, unix.TCSETS
	noKey                  = 0
)

// Drain comes before a pseudo-terminal is closed. Here its master keeps what is unread.
func Drain(*os.File) {}

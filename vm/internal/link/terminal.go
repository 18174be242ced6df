package link

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A Mode is a terminal's settings, in a form that means the same on every system.
type Mode struct {
	Input, Output, Local uint32 // a bit for each flag of the tables below
	Keys                 [len(keys)]byte
	Least, Time          byte // of a read that is not by lines
}

// A Size is a terminal's.
type Size = unix.Winsize

var (
	inputFlags  = []flags{unix.IGNBRK, unix.BRKINT, unix.IGNPAR, unix.PARMRK, unix.INPCK, unix.ISTRIP, unix.INLCR, unix.IGNCR, unix.ICRNL, unix.IXON, unix.IXANY, unix.IXOFF, unix.IMAXBEL, unix.IUTF8}
	outputFlags = []flags{unix.OPOST, unix.ONLCR, unix.OCRNL, unix.ONOCR, unix.ONLRET}
	localFlags  = []flags{unix.ISIG, unix.ICANON, unix.ECHO, unix.ECHOE, unix.ECHOK, unix.ECHONL, unix.NOFLSH, unix.TOSTOP, unix.ECHOCTL, unix.ECHOPRT, unix.ECHOKE, unix.IEXTEN, unix.EXTPROC}
	keys        = [...]int{unix.VINTR, unix.VQUIT, unix.VERASE, unix.VKILL, unix.VEOF, unix.VSTART, unix.VSTOP, unix.VSUSP, unix.VEOL, unix.VEOL2, unix.VREPRINT, unix.VDISCARD, unix.VWERASE, unix.VLNEXT}
)

func pack(word flags, table []flags) (bits uint32) {
	for i, flag := range table {
		if word&flag != 0 {
			bits |= 1 << i
		}
	}
	return bits
}

func unpack(word flags, bits uint32, table []flags) flags {
	for i, flag := range table {
		if word &^= flag; bits&(1<<i) != 0 {
			word |= flag
		}
	}
	return word
}

// ModeOf describes t. A key that is turned off is zero.
func ModeOf(t *unix.Termios) Mode {
	m := Mode{Input: pack(t.Iflag, inputFlags), Output: pack(t.Oflag, outputFlags), Local: pack(t.Lflag, localFlags), Least: t.Cc[unix.VMIN], Time: t.Cc[unix.VTIME]}
	for i, key := range keys {
		if t.Cc[key] != noKey {
			m.Keys[i] = t.Cc[key]
		}
	}
	return m
}

// Into changes those of t's settings that m has.
func (m Mode) Into(t *unix.Termios) {
	t.Iflag, t.Oflag, t.Lflag = unpack(t.Iflag, m.Input, inputFlags), unpack(t.Oflag, m.Output, outputFlags), unpack(t.Lflag, m.Local, localFlags)
	t.Cc[unix.VMIN], t.Cc[unix.VTIME] = m.Least, m.Time
	for i, key := range keys {
		if t.Cc[key] = m.Keys[i]; m.Keys[i] == 0 {
			t.Cc[key] = noKey
		}
	}
}

// Control calls do with f's descriptor. Unlike Fd, it leaves f's deadlines working.
func Control(f *os.File, do func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) { failure = do(int(fd)) })
	return errors.Join(err, failure)
}

// Pollable takes over a terminal, and returns it so that Close and deadlines end a wait.
func Pollable(f *os.File) (*os.File, error) {
	defer f.Close()
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, err
	} else if err := unix.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), f.Name()), nil
}

// Settings returns a terminal's.
func Settings(f *os.File) (t *unix.Termios, err error) {
	err = Control(f, func(fd int) (err error) {
		t, err = unix.IoctlGetTermios(fd, getTermios)
		return err
	})
	return t, err
}

// Change edits a terminal's settings.
func Change(f *os.File, edit func(*unix.Termios)) error {
	t, err := Settings(f)
	if err != nil {
		return err
	}
	edit(t)
	return Control(f, func(fd int) error { return unix.IoctlSetTermios(fd, setTermios, t) })
}

// Shared reports whether another terminal edits the lines and sends the signals, as beside a pager.
// Such a terminal must then hear of each change to t.
func Shared(t *unix.Termios) bool { return t.Lflag&unix.EXTPROC != 0 }

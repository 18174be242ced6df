package console

import (
	"os"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/screen"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openPair(t *testing.T, open func() (*os.File, *os.File, error)) (a, b *os.File) {
	t.Helper()
	a, b, err := open()
	must(t, err)
	t.Cleanup(func() { _, _ = a.Close(), b.Close() })
	return a, b
}

func TestSelected(t *testing.T) {
	master, slave := openPair(t, pty.Open)
	high, err := unix.FcntlInt(slave.Fd(), unix.F_DUPFD_CLOEXEC, 1024)
	must(t, err)
	defer unix.Close(high)
	for _, typed := range []bool{false, true} {
		wait := time.Millisecond
		if typed {
			wait = time.Minute
			must(t, writeAll(int(master.Fd()), []byte("a line\n")))
		}
		for _, fd := range []int{int(slave.Fd()), high} {
			if read, write := selected(fd, unix.POLLIN, wait), selected(fd, unix.POLLOUT, wait); read != typed || !write {
				t.Errorf("descriptor %d, typed %v: it can be read %v, and written %v", fd, typed, read, write)
			}
		}
	}
}

func TestBrokenPipe(t *testing.T) {
	r, w := openPair(t, os.Pipe)
	if brokenPipe(int(w.Fd()), 0) {
		t.Error("it has a reader")
	}
	if r.Close(); !brokenPipe(int(w.Fd()), 0) {
		t.Error("it has no reader")
	}
}

// macOS sets PENDIN when a shell goes back to lines for a command, and clears it at the first look for input.
func TestRestoresAfterTheKernelClearsAFlag(t *testing.T) {
	_, outer := openPair(t, pty.Open)
	inner, _ := openPair(t, pty.Open)
	tty := &terminal{control: int(outer.Fd()), inner: int(inner.Fd()), screen: screen.New(0, 0, false, nil)}
	defer tty.screen.Close()
	change := func(edit func(*unix.Termios)) *unix.Termios {
		mode, err := unix.IoctlGetTermios(tty.control, getTermios)
		must(t, err)
		edit(mode)
		must(t, unix.IoctlSetTermios(tty.control, setTermios, mode))
		return mode
	}
	change(func(mode *unix.Termios) { mode.Lflag |= unix.PENDIN })
	tty.adjust()
	if cooked(change(func(mode *unix.Termios) { mode.Lflag &^= unix.PENDIN })) {
		t.Fatal("the terminal was not made raw")
	}
	tty.adjust()
	if tty.restore(); !cooked(change(func(*unix.Termios) {})) {
		t.Error("the terminal was left raw")
	}
}

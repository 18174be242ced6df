package console

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/recording"
	"github.com/oxpen/oxpen/internal/screen"
)

// A terminal joins the user's terminal, the outer, to the sandbox's, the inner.
//
// When the command has both the keyboard and the screen, the outer is raw and
// the inner does all the work. In a pipeline the outer is shared with programs
// such as a pager: it goes on editing lines and sending signals, and copies
// only the changes that the command makes to the inner.
type terminal struct {
	control  int // any descriptor of the outer
	in, out  int // or -1
	keyboard bool
	shared   bool

	clipboard bool
	tape      *recording.Writer
	remote    *Remote // nil if the master is this process's to read
	chords    chan Chord

	master  *os.File
	inner   int
	leaving atomic.Bool // stop at the next pause in the output

	showing  sync.Mutex // guards the screen, and writes to the outer; taken after mu
	screen   *screen.Screen
	finished bool
	loan     atomic.Pointer[Loan]

	ended chan struct{} // all output is written
	// flushed is told when the output so far is written, before a suspend.
	flushed chan struct{}

	mu      sync.Mutex
	closed  bool
	flush   bool
	initial unix.Termios  // the inner's, at the start
	saved   *unix.Termios // the outer's, while it is changed
	applied unix.Termios  // what it was changed to
}

// pollInterval is how soon a change is noticed that no signal announces, such as `fg` of a running job.
const pollInterval = 100 * time.Millisecond

func newTerminal(ttys []int) *terminal {
	t := &terminal{control: ttys[0], in: -1, out: -1, chords: make(chan Chord, 4), flushed: make(chan struct{}, 1)}
	t.keyboard = ttys[0] == 0
	t.shared = !t.keyboard || !slices.Contains(ttys, 1)
	opened := func(fd, not int) bool {
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		return err == nil && slices.Contains(ttys, fd) && flags&unix.O_ACCMODE != not
	}
	for _, fd := range []int{2, 1, 0} {
		if opened(fd, unix.O_WRONLY) {
			t.in = fd
		}
	}
	for _, fd := range []int{0, 2, 1} {
		if opened(fd, unix.O_RDONLY) {
			t.out = fd
		}
	}
	return t
}

func (t *terminal) start(master *os.File) error {
	t.master, t.inner = master, int(master.Fd())
	if t.remote == nil || t.remote.Fresh {
		if err := t.setUpInner(); err != nil {
			return err
		}
	}
	t.screen = screen.New(0, 0, t.clipboard, nil)
	t.resize()
	t.adjust()
	t.ended = make(chan struct{})
	go t.copyOutput()
	go t.copyInput()
	return nil
}

func (t *terminal) setUpInner() error {
	mode, err := settings(t.inner)
	if err != nil {
		return err
	}
	// In the background, or beside a pager, the outer's settings are another program's.
	if outer, err := settings(t.control); err == nil && t.foreground() && (!t.shared || cooked(outer)) {
		mode = outer
	}
	if t.shared {
		mode.Lflag |= unix.EXTPROC
		mode.Oflag &^= unix.OPOST
		// In packet mode the master hears of each change to the inner's settings.
		err = errors.Join(unix.IoctlSetPointerInt(t.inner, unix.TIOCPKT, 1), allowExternal(t.inner))
	}
	t.initial = *mode
	return errors.Join(err, unix.IoctlSetTermios(t.inner, setTermios, mode))
}

// settings leaves out the flags that macOS sets and clears by itself, which would look like another program's doing.
func settings(fd int) (*unix.Termios, error) {
	mode, err := unix.IoctlGetTermios(fd, getTermios)
	if err == nil {
		mode.Lflag &^= unix.PENDIN | unix.FLUSHO
	}
	return mode, err
}

func cooked(mode *unix.Termios) bool {
	return mode.Lflag&(unix.ICANON|unix.ECHO) == unix.ICANON|unix.ECHO
}

func (t *terminal) foreground() bool {
	group, err := unix.IoctlGetInt(t.control, unix.TIOCGPGRP)
	// A terminal that is not the controlling one has no job control.
	return err != nil || group == unix.Getpgrp()
}

func (t *terminal) resize() {
	size, err := unix.IoctlGetWinsize(t.control, unix.TIOCGWINSZ)
	if err != nil {
		return
	}
	t.showing.Lock()
	t.screen.Resize(int(size.Col), int(size.Row))
	t.showing.Unlock()
	t.tape.Resize(int(size.Col), int(size.Row))
	if t.remote != nil {
		t.remote.Resized(int(size.Col), int(size.Row))
	}
	_ = unix.IoctlSetWinsize(t.inner, unix.TIOCSWINSZ, size) // the old size stays
}

// offer sends unless the channel is full.
func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

// adjust gives the outer the settings that it needs now, and reports whether the keyboard is the command's.
func (t *terminal) adjust() (mayRead bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed || !t.foreground() {
		return false
	}
	outer, errOuter := settings(t.control)
	inner, errInner := settings(t.inner)
	if errOuter != nil || errInner != nil {
		return errOuter != nil // after a hang-up, the read says so
	}
	if t.saved != nil && *outer != t.applied {
		if t.shared {
			return false // another program has taken the terminal
		}
		t.saved = nil // a shell reset it after SIGSTOP
	}
	base := *outer
	if t.saved != nil {
		base = *t.saved
	}
	want := raw(base)
	if t.shared && t.loan.Load() != nil {
		want = base
		want.Lflag &^= unix.ICANON | unix.ECHO
		want.Cc[unix.VMIN], want.Cc[unix.VTIME] = 1, 0
	} else if t.shared {
		if mirror(t.initial, inner) == t.initial {
			t.restore()
			return t.keyboard && cooked(&base)
		}
		want = mirror(base, inner)
	}
	if t.saved == nil || want != t.applied {
		if unix.IoctlSetTermios(t.control, setTermios, &want) != nil {
			return false
		}
		t.saved, t.applied = &base, want
		if now, err := settings(t.control); err == nil {
			t.applied = *now
		}
		t.resize()
	}
	return true
}

// restore leaves the outer alone if another program has changed it since. The caller holds mu.
func (t *terminal) restore() {
	if t.saved != nil && t.foreground() {
		if now, err := settings(t.control); err == nil && *now == t.applied {
			_ = unix.IoctlSetTermios(t.control, setTermios, t.saved) // fails only after a hang-up
		}
	}
	t.saved = nil
}

func raw(mode unix.Termios) unix.Termios {
	mode.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	mode.Oflag &^= unix.OPOST
	mode.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	mode.Cc[unix.VMIN], mode.Cc[unix.VTIME] = 1, 0
	return mode
}

// mirror gives mode the few settings of inner that decide how keys are read.
func mirror(mode unix.Termios, inner *unix.Termios) unix.Termios {
	const local, input = unix.ICANON | unix.ECHO | unix.ISIG | unix.IEXTEN, unix.ICRNL | unix.IXON
	mode.Lflag = mode.Lflag&^local | inner.Lflag&local
	mode.Iflag = mode.Iflag&^input | inner.Iflag&input
	if mode.Lflag&unix.ICANON == 0 {
		mode.Cc[unix.VMIN], mode.Cc[unix.VTIME] = 1, 0
	}
	return mode
}

func (t *terminal) suspend() {
	// A full-screen program has just put the screen back, and that must arrive before the shell's prompt.
	t.mu.Lock()
	t.flush = true
	t.mu.Unlock()
	t.takeBack()
	select {
	case <-t.flushed: // from an earlier time
	default:
	}
	select {
	case <-t.flushed:
	case <-t.ended:
	case <-time.After(time.Second): // a background process keeps writing
	}
	t.mu.Lock()
	// A raw terminal sent no signal, so the rest of the job has not been stopped.
	wholeJob := !t.shared && t.saved != nil
	t.restore()
	stop(wholeJob)
	t.flush = false
	t.mu.Unlock()
	t.resize()
	t.adjust()
}

func (t *terminal) close() {
	if t.ended == nil {
		return
	}
	<-t.ended
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	t.restore()
	t.screen.Close()
}

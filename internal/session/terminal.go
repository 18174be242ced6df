package session

import (
	"os"
	"syscall"

	"github.com/oxpen/oxpen/sandbox"
)

// A Console is the user's end of the command's streams and signals.
type Console interface {
	Stdio() [3]sandbox.Stream
	Signals() <-chan syscall.Signal
	// Start takes over the sandbox's terminal, if it has one. The session's socket listens by then.
	Start(master *os.File) error
	// Suspend is called when the command stops, which goes on when it returns.
	Suspend()
	// Hurry lets Close give up on output that nobody reads.
	Hurry()
	Close() error
}

// taping is a run's recording of its terminal.
type taping struct{}

func (r *run) openConsole() (Console, error) {
	return r.OpenConsole(r.session, r.policy.Clipboard.On)
}

package session

import (
	"errors"
	"os"
	"syscall"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/recording"
	"github.com/oxpen/oxpen/internal/redact"
	"github.com/oxpen/oxpen/internal/report"
	"github.com/oxpen/oxpen/sandbox"
)

// A Console is the user's end of the command's streams and signals.
type Console interface {
	// Record copies the output to a recording. It comes first, if at all.
	Record(*recording.Writer) error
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
type taping struct {
	tape *recording.Writer // nil if the policy turns it off
}

func (r *run) openConsole() (Console, error) {
	console, err := r.OpenConsole(r.session, r.policy.Clipboard.On)
	if err != nil || !r.policy.History.RecordTerminal.On {
		return console, err
	}
	// There is no output until the run has begun, and has its recorder.
	r.tape = recording.NewWriter(recording.Options{
		Tape:    func(piece []byte) error { return r.recorder.tape(piece) },
		Offset:  func() (int64, error) { return r.recorder.journal.Taped() },
		Secrets: r.findSecrets,
	})
	if err := console.Record(r.tape); err != nil {
		return nil, errors.Join(err, console.Close())
	}
	return tapedConsole{console, r}, nil
}

func (r *run) findSecrets(text []byte) (spans []redact.Span) {
	for b := range r.brokers {
		spans = append(spans, b.Find(text)...)
	}
	return spans
}

// A tapedConsole ends the recording with the output, and so before the run's last event.
type tapedConsole struct {
	Console
	run *run
}

func (c tapedConsole) Close() error {
	err := c.Console.Close()
	if failure := c.run.tape.Close(); failure != nil {
		c.run.recorder.digest(nil, failure) // the end of the run reports it, once
	}
	if !c.run.tape.Whole() {
		_ = c.run.recorder.note(event.Event{Kind: event.Boundary, Target: report.TerminalTarget, Reason: "part of the output was not recorded"}) // then the end is missing too
	}
	return err
}

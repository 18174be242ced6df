package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
)

// Options set up a Host. All may be left out.
type Options struct {
	// State is a folder that lasts as long as the session.
	State string
	// Scratch is a folder in which a source that has gone went with its sandbox, so its changes are not wanted.
	Scratch string
	// Bytes is the most that the folders which the guest writes may hold.
	Bytes int64
	// Keep is called if the first Send has changed the kept trees. They are then on the guest's disk,
	// nothing of the session is, and no command has run: a copy of the disk is safe for other sessions.
	Keep     func() error
	Progress func(done, total int)
	// Notice tells of a conflict, or of a file that could not be carried. remedy may be empty.
	Notice func(message, remedy string)
}

// Counts say how much has crossed the stream.
type Counts struct{ Sent, Received Amount }

// A Host is the host's end. It is safe for concurrent use.
type Host struct {
	*wire
	opts   Options
	stream io.Closer
	stop   chan struct{}
	inUse  atomic.Bool // a Send has succeeded

	turn      chan struct{} // held for each exchange; it guards the wire and this group
	guestDir  string
	temporary bool               // State is the Host's own
	records   map[string]*record // by the replicas' names
	replicas  []*replica
	slots     map[string]string // what each kept tree holds
	works     int
	swept     bool
	closed    bool
	aside     aside
	told      map[string]bool

	countsMu sync.Mutex
	counts   Counts
}

// NewHost takes over a stream to a Guest.
func NewHost(stream io.ReadWriteCloser, opts Options) *Host {
	opts.Bytes = cmp.Or(opts.Bytes, defaultBytes)
	return &Host{
		wire: newWire(stream), opts: opts, stream: stream, turn: make(chan struct{}, 1), stop: make(chan struct{}),
		slots: map[string]string{}, told: map[string]bool{},
	}
}

// Counts returns them as they are now.
func (h *Host) Counts() Counts {
	h.countsMu.Lock()
	defer h.countsMu.Unlock()
	return h.counts
}

func (h *Host) count(sent, received Amount) {
	h.countsMu.Lock()
	defer h.countsMu.Unlock()
	h.counts.Sent.add(sent)
	h.counts.Received.add(received)
}

var errClosed = errors.New("the link to the VM's files is closed")

// exchange runs do in its turn. If ctx ends first the stream is closed, as half a list cannot be taken back.
func (h *Host) exchange(ctx context.Context, do func() error) error {
	defer context.AfterFunc(ctx, func() { h.stream.Close() })()
	h.turn <- struct{}{}
	defer func() { <-h.turn }()
	if h.closed {
		return errClosed
	}
	err := do()
	if h.flush(); h.err != nil {
		return fmt.Errorf("carrying files to and from the VM: %w", cmp.Or(context.Cause(ctx), h.err))
	}
	return err
}

// await is exchange for a caller whose impatience must not cost the session its link. The work goes on without it.
func (h *Host) await(ctx context.Context, do func() error) error {
	done := make(chan error, 1)
	go func() { done <- h.exchange(context.WithoutCancel(ctx), do) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (h *Host) ask(r request, name string) {
	h.putNumber(int64(r))
	h.putText(name)
}

func (h *Host) putTree(t *tree) {
	h.putFlag(t.layered)
	h.putText(t.only)
}

// notice says each thing once, and only so many: the guest chooses how much there is to say.
func (h *Host) notice(message, remedy string) {
	const most = 20
	if h.opts.Notice != nil && !h.told[message] && len(h.told) < most {
		h.told[message] = true
		h.opts.Notice(message, remedy)
	}
}

func (h *Host) begin() (err error) {
	if h.temporary = h.opts.State == ""; h.temporary {
		if h.opts.State, err = os.MkdirTemp("", "oxpen-mirror-"); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(h.opts.State, 0o700); err != nil {
		return err
	}
	if h.records, err = loadRecords(h.opts.State); err != nil {
		return hint.With(err, "delete that file; the session keeps all that has reached the host")
	}
	h.aside.measure(h.opts.State)
	h.putNumber(int64(askFolder))
	if err := h.result(); err != nil {
		return fmt.Errorf("preparing the VM's disk: %w", err)
	}
	h.guestDir = h.text(maxPath)
	go h.follow()
	return nil
}

// A pace says how much a turn must bring.
type pace uint8

const (
	casual   pace = iota // what is at rest
	thorough             // all that there is now
	last                 // all, and nothing runs any more
)

const pollTime = 200 * time.Millisecond

// follow carries changes until the Host is closed. A large tree gets its turn less often.
func (h *Host) follow() {
	ticker := time.NewTicker(pollTime / 2)
	defer ticker.Stop()
	for {
		select {
		case <-h.stop:
			return
		case <-ticker.C:
		}
		err := h.exchange(context.Background(), func() error {
			for _, r := range h.replicas {
				if began := time.Now(); began.After(r.due) {
					before := h.Counts()
					_ = h.round(r, casual) // the last round tells
					rest := 20 * time.Since(began)
					if h.Counts() != before {
						rest /= 10
					}
					r.due = time.Now().Add(min(max(pollTime/2, rest), 10*time.Second))
				}
			}
			return nil
		})
		if err != nil {
			return
		}
	}
}

// Flush returns when all that either side has written so far has reached the other.
func (h *Host) Flush(ctx context.Context) error {
	return h.await(ctx, func() (err error) {
		for _, r := range h.replicas {
			err = errors.Join(err, h.round(r, thorough))
		}
		return err
	})
}

// Close brings the last changes, once nothing runs in the guest, and waits until they are on the disk.
// After an error the guest's disk may hold work that the host lacks. A later Send from that disk brings it.
func (h *Host) Close(ctx context.Context) error {
	defer h.stream.Close()
	err := h.exchange(ctx, func() (err error) {
		h.closed = true
		close(h.stop)
		if h.temporary {
			defer disk.RemoveAll(h.opts.State) //nolint:errcheck // it holds no work
		}
		if h.guestDir == "" {
			return nil
		}
		for _, r := range h.replicas {
			failure := errors.Join(h.round(r, last), r.sync())
			r.held.Close()
			r.record.Unfinished, err = r.writable && (failure != nil || h.err != nil), errors.Join(err, failure)
		}
		return errors.Join(err, h.save(true))
	})
	if errors.Is(err, errClosed) {
		return nil
	}
	return hint.With(err, "the VM's disk keeps what did not arrive; `oxpen run --resume` with this session brings it")
}

// save has the guest go first. Its state may then be newer than the host's, which only costs a second sending.
func (h *Host) save(ends bool) error {
	h.putNumber(int64(saveState))
	h.putFlag(ends)
	if err := h.result(); err != nil {
		return fmt.Errorf("syncing the VM's disk: %w", err)
	}
	for name, r := range h.records {
		if h.scratch(r) || !r.Unfinished && missing(r.Source) {
			delete(h.records, name)
		}
	}
	// The session may have been removed by now.
	if h.temporary || missing(h.opts.State) {
		return nil
	}
	return disk.Save(filepath.Join(h.opts.State, stateName), &h.records)
}

func loadRecords(state string) (map[string]*record, error) {
	records := map[string]*record{}
	if err := disk.Load(filepath.Join(state, stateName), &records); !errors.Is(err, fs.ErrNotExist) {
		return records, err
	}
	return records, nil
}

// Unfinished reports whether the disk of a session's last VM may hold work that the host lacks.
func Unfinished(state string) bool {
	sources, err := Leftover(state)
	return len(sources) > 0 || err != nil
}

// Leftover returns the host's folders and files that may lack such work.
func Leftover(state string) (sources []string, err error) {
	records, err := loadRecords(state)
	for _, r := range records {
		if r.Unfinished {
			sources = append(sources, r.Source)
		}
	}
	slices.Sort(sources)
	return sources, err
}

package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/internal/recording"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/store"
	"github.com/oxpen/oxpen/workspace"
)

const (
	longSession  = "0123456789ab"
	seekVariable = "OXPEN_BENCH_SEEK"
)

// Each look runs in a process of its own, whose memory is then that of the look alone.
func init() {
	name := os.Getenv(seekVariable)
	if name == "" {
		return
	}
	seed, _ := strconv.ParseUint(os.Args[1], 10, 64)
	began := time.Now()
	err := openAndSeek(name, rand.New(rand.NewPCG(seed, 0)))
	spent := time.Since(began)
	status, statusErr := os.ReadFile("/proc/self/status")
	if err = errors.Join(err, statusErr); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	fmt.Println(spent.Seconds()*1000, strings.Fields(peak)[0])
	os.Exit(0)
}

// openAndSeek does what the player does to open a session and show five moments: screen, events, diff and the next refusal.
func openAndSeek(name string, rng *rand.Rand) error {
	r, err := openSession(name)
	if err != nil {
		return err
	}
	screen, err := recording.Open(r.Recording())
	if err != nil {
		return err
	}
	first, last := screen.Span()
	for range 5 {
		when := first.Add(time.Duration(rng.Float64() * float64(last.Sub(first))))
		seq, seqErr := r.SeqAt(when)
		events, pageErr := r.Page(seq+1, record.Filter{}, -50)
		_, _, nextErr := r.Next(seq, record.Refusals)
		changes, err := r.Changes(seq)
		if err = errors.Join(err, seqErr, pageErr, nextErr, screen.Seek(context.Background(), when)); err != nil {
			return err
		} else if len(events) == 0 || len(changes) == 0 || len(screen.Frame().Lines) == 0 {
			return fmt.Errorf("there is nothing to show at event %d", seq)
		} else if _, _, err := changes[0].Hunks(); err != nil {
			return err
		}
	}
	return nil
}

func openSession(name string) (*record.Record, error) {
	if filepath.Ext(name) != ".db" {
		return record.Open(name)
	}
	db, err := store.Open(name)
	if err != nil {
		return nil, err
	}
	return record.FromStore(db, store.Session{ID: longSession}, false)
}

// writeSession records thousands of events in history.db, with 100 KB of recording for each, and exports them to bundle.
func writeSession(dir string, thousands int) error {
	db, err := store.Open(filepath.Join(dir, "history.db"))
	if err != nil {
		return err
	} else if err := db.Save(store.Session{ID: longSession}); err != nil {
		return err
	}
	j, err := db.Journal(longSession)
	if err != nil {
		return err
	}
	errs := []error{j.Note(event.Event{Session: longSession, Kind: event.Start, Target: "agent"})}
	screen, tracker := recording.NewWriter(recording.Options{Tape: j.Tape, Offset: j.Taped}), record.NewTracker(db, j, longSession)
	files := make([]workspace.FileAt, 0, 20)
	for step := range thousands * 10 {
		content := strings.Repeat("a line that stays\n", 50) + fmt.Sprintln("step", step)
		file := workspace.FileAt{Path: fmt.Sprint("src/", step%cap(files)), Mark: strconv.Itoa(step),
			Copy: workspace.Copy{Mode: 0o644, Size: int64(len(content)), Read: func() (string, error) { return content, nil }}}
		files = files[:min(step+1, cap(files))]
		files[step%cap(files)] = file
		moment := workspace.Moment{Files: files, Base: func(string) (workspace.Copy, error) { return workspace.Copy{}, nil }}
		errs = append(errs, tracker.Track(moment, strings.Clone, j.Note), j.Note(busyStep(step)...))
		var output []byte
		for len(output) < 10_000 {
			output = fmt.Appendf(output, "\x1b[32mok\x1b[m  example.com/shop/part%d \x1b[2m0.%03ds\x1b[m coverage: 81.5%% of statements\r\n", step, len(output)%1000)
		}
		screen.Terminal(output)
	}
	errs = append(errs, screen.Close(), j.Note(event.Event{Session: longSession, Kind: event.End, Exit: new(0)}), j.Close())
	r, err := record.FromStore(db, store.Session{ID: longSession}, false)
	if err = errors.Join(append(errs, err)...); err != nil {
		return err
	} else if t := r.Totals; t.Events < int64(thousands)*1000 || t.Recorded < int64(thousands)*100_000 {
		return fmt.Errorf("it has only %d events, and %d bytes of recording", t.Events, t.Recorded)
	}
	f, err := os.Create(filepath.Join(dir, "bundle"))
	if err != nil {
		return err
	}
	return errors.Join(r.WriteBundle(f), f.Close(), r.Close(), db.Close())
}

// busyStep returns 99 events. Only one step in a whole session has a refusal, so that a search for it must go far.
func busyStep(step int) []event.Event {
	events := make([]event.Event, 99)
	for i := range events {
		switch pid := step*100 + i/2; {
		case step == 5 && i == 0:
			events[i] = event.Decided(event.Connect, "paste.test:443", policy.Decision{})
		case i%2 == 0:
			events[i] = event.Event{Kind: event.Exec, Target: fmt.Sprintf("cc -O2 -c src/part%d.c", pid), Program: "/usr/bin/cc", PID: pid, Parent: 2}
		default:
			events[i] = event.Event{Kind: event.Result, PID: pid, Exit: new(0), Duration: 0.01}
		}
		events[i].Session = longSession
	}
	return events
}

// A million events and 100 MB of recording. The baseline is a hundredth of that.
func BenchmarkOpenAndSeekALongSession(b *testing.B) {
	long, short := b.TempDir(), b.TempDir()
	if err := errors.Join(writeSession(long, sized(1000, 4)), writeSession(short, sized(10, 2))); err != nil {
		b.Fatal(err)
	}
	self, err := os.Executable()
	if err != nil {
		b.Fatal(err)
	}
	for _, name := range []string{"history.db", "bundle"} {
		b.Run(name, func(b *testing.B) {
			var most float64
			look := func(dir string) func() float64 {
				seed := 0
				return func() (ms float64) {
					seed++
					cmd := exec.Command(self, strconv.Itoa(seed))
					cmd.Env = []string{seekVariable + "=" + filepath.Join(dir, name)}
					out, runErr := cmd.CombinedOutput()
					var kB float64
					if _, err := fmt.Sscan(string(out), &ms, &kB); err != nil || runErr != nil {
						b.Fatalf("%v: %s", runErr, out)
					}
					most = max(most, kB/1000)
					return ms
				}
			}
			compare(b, "ms", look(long), look(short))
			b.ReportMetric(most, "peak-MB")
		})
	}
}

package vm

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm/internal/link"
	"github.com/oxpen/oxpen/vm/internal/mirror"
)

func TestCloseTellsOfWorkThatIsLeft(t *testing.T) {
	config, inGuest, granted := sandbox.Machine{Session: t.TempDir()}, t.TempDir(), t.TempDir()
	data := filepath.Join(config.Session, "disk")
	run := func(dies bool, mounts ...sandbox.Mount) (kept bool, _ error) {
		near, far := net.Pipe()
		go mirror.Guest{Dir: inGuest, UID: os.Getuid(), GID: os.Getgid()}.Serve(far) //nolint:errcheck // the host notices
		m := &machine{config: config, disk: &dataDisk{path: data}, alive: t.Context(), fail: func(error) {}, stopped: make(chan struct{})}
		m.files = mirror.NewHost(near, mirror.Options{State: mirrorState(config)})
		close(m.stopped)
		if _, _, err := m.files.Send(t.Context(), mounts); errors.Join(err, os.WriteFile(data, nil, 0o600)) != nil {
			t.Fatal("it could not start: ", err)
		} else if dies {
			far.Close()
		}
		err := m.close()
		_, absent := os.Stat(data)
		return absent == nil, err
	}
	grant := sandbox.Mount{Kind: sandbox.Writable, Path: granted, Source: granted}
	if kept, err := run(true, grant); !kept || err == nil || errors.Is(err, sandbox.ErrLeftover) {
		t.Fatalf("a death gave %v, and the disk was kept: %t", err, kept)
	}
	if kept, err := run(false); !kept || !errors.Is(err, sandbox.ErrLeftover) || !strings.Contains(err.Error(), granted) {
		t.Errorf("a run without the grant gave %v, and the disk was kept: %t", err, kept)
	}
	if kept, err := run(false, grant); kept || err != nil {
		t.Errorf("a run with it gave %v, and the disk was kept: %t", err, kept)
	}
}

func TestStopsOfAGuestThatReadsNothingDoNotPileUp(t *testing.T) {
	const stops = 500
	heard := make(chan struct{})
	spec := sandbox.Spec{Exited: func(int) { heard <- struct{}{} }, Exec: func(sandbox.Process) error {
		return sandbox.Hold(func(context.Context, func() bool) error { return sandbox.Refusal(strings.Repeat("x", 1<<20)) })
	}}
	_, _, err := against(t, spec, func(i *impostor) {
		defer i.say(hasEnded)
		i.seal()
		// An order that is too large for the stream's window blocks all after it.
		i.say(link.Report{Type: link.Exec})
		i.hear()
		before := runtime.NumGoroutine()
		for range stops {
			i.say(link.Report{Type: link.Stopped}, link.Report{Type: link.Exited})
			<-heard
		}
		if more := runtime.NumGoroutine() - before; more > stops/10 {
			t.Errorf("%d goroutines wait", more)
		}
	})
	if err != nil {
		t.Error(err)
	}
}

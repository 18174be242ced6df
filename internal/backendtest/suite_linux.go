package backendtest

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/sandbox"
)

// A Suite tests one backend.
type Suite struct {
	Backend sandbox.Backend
	System  []sandbox.Mount // what a sandbox needs to have programs
	dir     string
}

// Run runs all tests, one after the other.
func (s Suite) Run(t *testing.T) {
	t.Helper()
	var err error
	if s.dir, err = filepath.EvalSymlinks(t.TempDir()); err != nil {
		t.Fatal(err)
	}
	defer func() { check(t, disk.RemoveAll(s.dir)) }()
	for _, c := range []struct {
		name string
		test func(*testing.T)
	}{
		{"streams", s.streams}, {"shared pipe", s.sharedPipe}, {"no start", s.noStart}, {"signals", s.signals}, {"cancel", s.cancel},
		{"terminal", s.terminal}, {"shared terminal", s.sharedTerminal}, {"commands", s.commands}, {"witness", s.witness}, {"spawn", s.spawn},
		{"network", s.network}, {"mounts", s.mounts}, {"loans", s.loans}, {"limits", s.limits},
	} {
		t.Run(c.name, c.test)
	}
}

// patience only keeps a broken test from hanging.
const patience = 2 * time.Minute

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// eventually waits for what a backend does in its own time.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came true that %s", what)
		}
	}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatalf("no %T came", value)
	}
	return value
}

// folder makes one that holds files, given as names and contents in turn.
func (s Suite) folder(t *testing.T, files ...string) string {
	t.Helper()
	dir, err := os.MkdirTemp(s.dir, "")
	for pair := range slices.Chunk(files, 2) {
		name := filepath.Join(dir, pair[0])
		err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(pair[1]), 0o644))
	}
	check(t, err)
	return dir
}

// A transcript is all that has come from a pipe or a terminal.
type transcript struct {
	mu    sync.Mutex
	text  []byte
	read  int // by expect
	ended chan struct{}
}

func follow(from io.ReadCloser) *transcript {
	s := &transcript{ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		defer from.Close()
		_, _ = io.Copy(s, from) // a terminal ends with an error
	}()
	return s
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text = append(s.text, p...)
	return len(p), nil
}

// expect waits for text, after what it last found.
func (s *transcript) expect(t *testing.T, text string) {
	t.Helper()
	for deadline, ended := time.Now().Add(patience), false; ; {
		s.mu.Lock()
		rest := string(s.text[s.read:])
		s.mu.Unlock()
		if i := strings.Index(rest, text); i >= 0 {
			s.read += i + len(text)
			return
		} else if ended || time.Now().After(deadline) {
			t.Fatalf("no %q in %q", text, rest)
		}
		select {
		case <-s.ended:
			ended = true
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// all waits for the end.
func (s *transcript) all(t *testing.T) string {
	t.Helper()
	receive(t, s.ended)
	return string(s.text)
}

type result struct {
	code int
	err  error
}

// A command is a sandbox's first, under way. Its two outputs go to one transcript, unless its spec was edited.
type command struct {
	*transcript
	input   *os.File
	signals chan syscall.Signal
	ready   chan sandbox.Endpoints
	cancel  func()
	done    chan result
}

var environment = []string{"PATH=/usr/bin:/bin", "HOME=/home/nobody", "USER=someone"}

func pipe(t *testing.T) (from, to *os.File) {
	t.Helper()
	from, to, err := os.Pipe()
	check(t, err)
	t.Cleanup(func() { _, _ = from.Close(), to.Close() })
	return from, to
}

func (s Suite) start(t *testing.T, script string, edits ...func(*sandbox.Spec)) *command {
	t.Helper()
	stdin, input := pipe(t)
	output, stdout := pipe(t)
	ctx, cancel := context.WithCancel(t.Context())
	c := &command{
		transcript: follow(output), input: input, cancel: cancel,
		signals: make(chan syscall.Signal, 4), ready: make(chan sandbox.Endpoints, 1), done: make(chan result, 1),
	}
	spec := sandbox.Spec{
		Command: []string{"sh", "-c", script}, Env: environment, Dir: "/", Home: "/home/nobody", Mounts: slices.Clone(s.System), Signals: c.signals,
		Stdio: [3]sandbox.Stream{{Pipe: stdin}, {Pipe: stdout}, {Pipe: stdout}}, Ready: func(sandbox.Endpoints) error { return nil },
	}
	for _, edit := range edits {
		edit(&spec)
	}
	ready := spec.Ready
	spec.Ready = func(e sandbox.Endpoints) error {
		context.AfterFunc(ctx, func() {
			for _, l := range append(e.HostPorts, e.Connections, e.Control) {
				l.Close()
			}
			e.DNS.Close()
		})
		defer func() { c.ready <- e }()
		return ready(e)
	}
	box, err := s.Backend.Create()
	check(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		code, err := box.Run(ctx, spec)
		err = errors.Join(err, box.Close())
		for _, stream := range append(spec.Stdio[:], sandbox.Stream{Pipe: stdout}) {
			stream.Pipe.Close()
		}
		c.done <- result{code, err}
	})
	return c
}

func with(mounts ...sandbox.Mount) func(*sandbox.Spec) {
	return func(spec *sandbox.Spec) { spec.Mounts = append(spec.Mounts, mounts...) }
}

func (c *command) endpoints(t *testing.T) sandbox.Endpoints {
	t.Helper()
	select {
	case e := <-c.ready:
		return e
	case r := <-c.done:
		t.Fatalf("it ended before it was ready: %v", r.err)
	case <-time.After(patience):
		t.Fatal("it never got ready")
	}
	return sandbox.Endpoints{}
}

func say(t *testing.T, to io.Writer, text string) {
	t.Helper()
	_, err := io.WriteString(to, text)
	check(t, err)
}

func (c *command) exits(t *testing.T, code int) {
	t.Helper()
	if r := receive(t, c.done); r.code != code || r.err != nil {
		t.Fatalf("it ended with %d and %v, want %d; it said %.2000q", r.code, r.err, code, c.all(t))
	}
}

// says checks the whole of a successful command's output.
func (c *command) says(t *testing.T, want string) {
	t.Helper()
	if c.exits(t, 0); c.all(t) != want {
		t.Errorf("it said\n%s\nwant\n%s", c.all(t), want)
	}
}

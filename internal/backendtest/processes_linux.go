package backendtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/oxpen/oxpen/sandbox"
)

func (s Suite) streams(t *testing.T) { //nolint:thelper // it is a test
	const odd = "\xff\n'"
	data := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	errs, stderr := pipe(t)
	started := make(chan bool, 1)
	c := s.start(t, `cat; echo "$0 $ODD $PWD $(id -un) $(id -u) $(hostname)" >&2; sleep 1000 & exit 7`, func(spec *sandbox.Spec) {
		spec.Command, spec.Env, spec.Dir = append(spec.Command, odd), append(slices.Clone(spec.Env), "ODD="+odd), "/usr/share"
		spec.Stdio[2].Pipe, spec.Started = stderr, func() { started <- true }
	})
	said := follow(errs)
	receive(t, started)
	say(t, c.input, string(data))
	c.input.Close()
	// The output ends only if the sleeper has gone too.
	if c.exits(t, 7); c.all(t) != string(data) {
		t.Errorf("%d bytes came back, or other ones, for %d", len(c.all(t)), len(data))
	}
	if want := fmt.Sprintf("%s %[1]s /usr/share someone %d oxpen\n", odd, os.Getuid()); said.all(t) != want {
		t.Errorf("it said %q, want %q", said.all(t), want)
	}
}

func (s Suite) sharedPipe(t *testing.T) { //nolint:thelper // it is a test
	s.start(t, `for i in $(seq 200); do echo o; echo e >&2; done; echo end >/dev/stdout; cat`, func(spec *sandbox.Spec) {
		spec.Stdio[0] = sandbox.Stream{}
	}).says(t, strings.Repeat("o\ne\n", 200)+"end\n")

	from, to := pipe(t)
	c := s.start(t, `exec yes`, func(spec *sandbox.Spec) { spec.Stdio[1].Pipe = to })
	_, err := io.ReadFull(from, make([]byte, 100))
	check(t, err, from.Close())
	c.exits(t, 128+int(syscall.SIGPIPE))
}

func (s Suite) noStart(t *testing.T) { //nolint:thelper // it is a test
	for name, code := range map[string]int{"no-such-program": 127, "/etc/passwd": 126} {
		r := receive(t, s.start(t, "", func(spec *sandbox.Spec) { spec.Command = []string{name} }).done)
		if failed, ok := errors.AsType[*sandbox.CommandError](r.err); !ok || failed.ExitCode != code || failed.Name != name {
			t.Errorf("%s gave %v, want a CommandError with %d", name, r.err, code)
		}
	}
	for _, m := range []sandbox.Mount{
		{Kind: sandbox.ReadOnly, Path: "/missing", Source: s.dir + "/missing"},
		{Kind: sandbox.Borrowed, Path: "/unlent"},
	} {
		c := s.start(t, "echo ran", with(m))
		if failed, ok := errors.AsType[*sandbox.MountError](receive(t, c.done).err); !ok || failed.Path != m.Path || c.all(t) != "" || len(c.ready) > 0 {
			t.Errorf("a mount at %s that cannot be made gave %v and %q", m.Path, failed, c.all(t))
		}
	}
	refusal := errors.New("not now")
	c := s.start(t, "echo ran", func(spec *sandbox.Spec) { spec.Ready = func(sandbox.Endpoints) error { return refusal } })
	if r := receive(t, c.done); !errors.Is(r.err, refusal) || c.all(t) != "" {
		t.Errorf("a failure of Ready gave %v and %q", r.err, c.all(t))
	}
}

func (s Suite) signals(t *testing.T) { //nolint:thelper // it is a test
	c := s.start(t, `for s in USR1 TERM INT; do trap "echo got $s" $s; done; echo set; while :; do read -r _; done`)
	c.expect(t, "set\n")
	for sig, name := range map[syscall.Signal]string{syscall.SIGUSR1: "USR1", syscall.SIGTERM: "TERM", syscall.SIGINT: "INT"} {
		c.signals <- sig
		c.expect(t, "got "+name)
	}
	c.signals <- syscall.SIGKILL
	c.exits(t, 137)
}

func (s Suite) cancel(t *testing.T) { //nolint:thelper // it is a test
	c := s.start(t, `trap "" TERM HUP; echo set; sleep 1000`)
	c.expect(t, "set\n")
	c.cancel()
	if r := receive(t, c.done); !errors.Is(r.err, context.Canceled) {
		t.Errorf("it ended with %d and %v", r.code, r.err)
	}
	c.all(t)
}

func (s Suite) commands(t *testing.T) { //nolint:thelper // it is a test
	type held struct {
		waiting func() bool
		verdict chan error
	}
	holds, seen, exited := make(chan held, 2), make(chan sandbox.Process, 1), make(chan int, 100)
	c := s.start(t, `cd /usr; PATH=/usr/bin; uname refused; echo "refused $?"; uname -s; echo "held $?"; uname -s & read -r _; kill -9 $!; read -r _`, func(spec *sandbox.Spec) {
		spec.Exited = func(pid int) { exited <- pid }
		spec.Exec = func(p sandbox.Process) error {
			if p.Args[0] != "uname" {
				return nil
			} else if p.Args[1] == "refused" {
				seen <- p
				return sandbox.Refusal("not that one\n")
			}
			return sandbox.Hold(func(ctx context.Context, waiting func() bool) error {
				h := held{waiting, make(chan error)}
				holds <- h
				select {
				case err := <-h.verdict:
					return err
				case <-ctx.Done():
					return ctx.Err()
				}
			})
		}
	})
	inside := c.endpoints(t).Inside
	c.expect(t, "not that one\n")
	c.expect(t, "refused 126\n")
	p := receive(t, seen)
	if p.Path != "/usr/bin/uname" || p.Dir != "/usr" || p.PID <= p.Parent {
		t.Errorf("Exec was told of %+v", p)
	}
	eventually(t, "its end is told", func() bool { return receive(t, exited) == p.PID })
	if line := inside.Lineage(p.Parent); len(line) != 1 || line[0].Args[0] != "sh" || line[0].Dir != "/usr" {
		t.Errorf("the lineage of its parent is %+v", line)
	}
	h := receive(t, holds)
	if !h.waiting() {
		t.Error("a program that is held does not wait")
	}
	h.verdict <- nil
	c.expect(t, "Linux\nheld 0\n")
	h = receive(t, holds)
	say(t, c.input, "\n")
	eventually(t, "a program that was killed waits no more", func() bool { return !h.waiting() })
	// The hold is still open, and must not keep the run from ending.
	say(t, c.input, "\n")
	c.exits(t, 0)
}

func (s Suite) witness(t *testing.T) { //nolint:thelper // it is a test
	const watched = "/home/nobody/.ssh"
	through, private := s.folder(t), s.folder(t)
	var calls []string
	var tries []sandbox.Try
	var observation sandbox.Observation
	var execs atomic.Int32
	s.start(t, `unshare -U true 2>/dev/null || echo no namespace; cat `+watched+`/key 2>/dev/null || echo no key`, func(spec *sandbox.Spec) {
		spec.Watch = sandbox.Watch{Paths: []string{watched}}
		spec.Exec = func(sandbox.Process) error { execs.Add(1); return nil }
		spec.Refused = func(p sandbox.Process, call string) { calls = append(calls, p.Path+" "+call) }
		spec.Tried = func(try sandbox.Try) { tries = append(tries, try) }
		spec.Observed = func(o sandbox.Observation) {
			if execs.Load() == 0 {
				observation = o
			}
		}
	}, with(sandbox.Mount{Kind: sandbox.Writable, Path: through, Source: through}, sandbox.Mount{Kind: sandbox.Writable, Path: "/private", Source: private}),
	).says(t, "no namespace\nno key\n")
	if !slices.Equal(calls, []string{"/usr/bin/unshare unshare(CLONE_NEWUSER)"}) {
		t.Errorf("Refused was told of %q", calls)
	}
	if len(tries) != 1 || tries[0].Path != watched+"/key" || tries[0].Watched != watched {
		t.Errorf("Tried was told of %+v", tries)
	}
	o := observation
	if o.Privileges == nil || o.Privileges.Capabilities != 0 || !o.Privileges.NoNewPrivs || !o.Landlock.Refuses || !slices.Equal(o.Interfaces, []string{"lo"}) || o.Sought != 1 {
		t.Errorf("before the first Exec, it observed %+v", o)
	}
	if seen := slices.DeleteFunc(o.Mounts, func(m sandbox.SeenMount) bool { return !m.Through }); len(seen) != 1 || seen[0].Path != through {
		t.Errorf("these are written through: %+v", seen)
	}
	s.start(t, `unshare -Ur id -u`, func(spec *sandbox.Spec) { spec.Nested = true }).says(t, "0\n")
}

func (s Suite) spawn(t *testing.T) { //nolint:thelper // it is a test
	c := s.start(t, `echo mine >/tmp/note; echo set; read -r _`)
	inside := c.endpoints(t).Inside
	c.expect(t, "set\n")
	signals := make(chan syscall.Signal, 1)
	spawn := func(ctx context.Context, command ...string) (*transcript, chan result) {
		from, to := pipe(t)
		done := make(chan result, 1)
		go func() {
			code, err := inside.Spawn(ctx, sandbox.Task{
				Command: command, Env: environment, Dir: "/tmp", Stdio: [3]sandbox.Stream{1: {Pipe: to}}, Signals: signals,
				Ready: func(*os.File) error { return to.Close() },
			})
			done <- result{code, err}
		}()
		return follow(from), done
	}
	ends := func(done chan result, code int) {
		t.Helper()
		if r := receive(t, done); r != (result{code: code}) {
			t.Fatalf("a task ended with %+v, want %d", r, code)
		}
	}
	out, done := spawn(t.Context(), "sh", "-c", "cat note; sleep 1000 & exit 3")
	ends(done, 3)
	out.expect(t, "mine\n")

	out, done = spawn(t.Context(), "sh", "-c", "echo set; exec sleep 1000")
	out.expect(t, "set\n")
	signals <- syscall.SIGTERM
	ends(done, 143)

	ctx, hangUp := context.WithCancel(t.Context())
	out, done = spawn(ctx, "sh", "-c", "echo set; exec sleep 1000")
	out.expect(t, "set\n")
	hangUp()
	ends(done, 129)

	_, done = spawn(t.Context(), "no-such-program")
	if failed, ok := errors.AsType[*sandbox.CommandError](receive(t, done).err); !ok || failed.ExitCode != 127 {
		t.Errorf("a task without a program gave %v", failed)
	}

	var screen *transcript
	code, err := inside.Spawn(t.Context(), sandbox.Task{
		Command: []string{"stty", "size"}, Env: environment, Dir: "/", Stdio: onTerminal,
		Ready: func(master *os.File) error {
			screen = follow(master)
			return resize(master, 11, 22)
		},
	})
	if check(t, err); code != 0 || screen.all(t) != "11 22\r\n" {
		t.Errorf("a task on a terminal gave %d and %q", code, screen.all(t))
	}

	out, done = spawn(t.Context(), "sh", "-c", "echo set; exec sleep 1000")
	out.expect(t, "set\n")
	say(t, c.input, "\n")
	c.exits(t, 0)
	ends(done, 137)
	if _, done = spawn(t.Context(), "true"); receive(t, done).err == nil {
		t.Error("a task started after the end")
	}
}

func (s Suite) limits(t *testing.T) { //nolint:thelper // it is a test
	const script = `nproc; sh -c "head -c 2000000 /dev/zero >/tmp/big; exit \$?" 2>/dev/null; echo "$? $(wc -c </tmp/big)"; exec python3 -c '
import os, signal, sys
n = 0
try:
    while n < 40 and (os.fork() or signal.pause()): n += 1
except BlockingIOError: print("refused", 5 < n < 16)
held = b"x" * 40_000_000
print("held", flush=True)
sys.stdin.read()'`
	c := s.start(t, script, func(spec *sandbox.Spec) { spec.Limits = sandbox.Limits{Processes: 12, CPUs: 1, FileSize: 1_000_000} })
	probe := c.endpoints(t).Probe
	c.expect(t, "1\n153 1000000\nrefused True\nheld\n")
	if u := probe.Usage(1); u.Memory < 41e6 || u.Memory > 100e6 || u.Processes < 6 || u.Processes > 16 {
		t.Errorf("it uses %+v", u)
	}
	c.input.Close()
	c.exits(t, 0)
}

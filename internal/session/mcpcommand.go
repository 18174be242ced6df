package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/gateway"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/mcp"
	"github.com/oxpen/oxpen/internal/redact"
	"github.com/oxpen/oxpen/internal/trust"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/workspace"
)

// maxStarts is how often a server may start in one run. Each start takes a loan of the workspace.
const maxStarts = 5

// fromHome reads a path as the server will, which starts in the home.
func (s *server) fromHome(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.run.Places.Home, strings.TrimPrefix(name, "~/"))
}

func (s *server) inWorkspace(name string) bool {
	name = s.fromHome(name)
	return disk.Within(filepath.Clean(name), s.run.root) || disk.Within(resolved(name), s.run.root)
}

// searchPath leaves out the folders in which the agent could put a program.
func (s *server) searchPath(list string) []string {
	return slices.DeleteFunc(filepath.SplitList(list), func(dir string) bool { return !filepath.IsAbs(dir) || s.inWorkspace(dir) })
}

// checkCommand keeps the agent from choosing the code that holds a server's secrets.
func (s *server) checkCommand() error {
	// Even a bare argument counts: `python -m NAME` would find a checkout of that name in the home.
	names := slices.Clone(s.Command[1:])
	names = append(names, strings.FieldsFunc(strings.Join(names, " "), func(r rune) bool { return strings.ContainsRune(" \t\n\"'`;&|<>()=", r) })...)
	if program := s.Command[0]; strings.Contains(program, "/") {
		names = append(names, program)
	} else {
		for _, dir := range s.searchPath(os.Getenv("PATH")) {
			names = append(names, filepath.Join(dir, program))
		}
	}
	i := slices.IndexFunc(names, s.inWorkspace)
	if i < 0 && !strings.Contains(s.Command[0], policy.WorkspaceWord) && !strings.Contains(strings.Join(s.Command, " "), policy.WorkspaceWord+"/") {
		return nil
	}
	return hint.With(fmt.Errorf("%s: the command of mcp.%s names something in the workspace, which the agent can change", s.Rule, s.Name),
		"install the server elsewhere; to give it the workspace as a folder to work on, write "+policy.WorkspaceWord)
}

func (s *server) commandLine() []string {
	words := slices.Clone(s.Command)
	for i, word := range words {
		if strings.HasPrefix(word, "~/") || i == 0 && strings.Contains(word, "/") {
			word = s.fromHome(word)
		}
		words[i] = strings.ReplaceAll(word, policy.WorkspaceWord, s.run.root)
	}
	return words
}

func (s *server) start(ctx context.Context, serving *sync.WaitGroup) (mcp.Connection, error) {
	if s.starts++; s.starts > maxStarts {
		return nil, fmt.Errorf("it has ended %d times, and is not started again in this run", maxStarts)
	}
	var ours [3]*os.File
	var stdio [3]sandbox.Stream
	closeAll := func(files ...*os.File) {
		for _, f := range files {
			f.Close()
		}
	}
	closeTheirs := func() { closeAll(stdio[0].Pipe, stdio[1].Pipe, stdio[2].Pipe) }
	for i := range stdio {
		var err error
		if ours[i], stdio[i].Pipe, err = os.Pipe(); err != nil {
			closeTheirs()
			closeAll(ours[:]...)
			return nil, err
		}
	}
	ours[0], stdio[0].Pipe = stdio[0].Pipe, ours[0]
	ctx, cancel := context.WithCancel(ctx)
	lastWords := inBackground(func() (string, error) { return tail(ours[2]), nil })
	ended := make(chan error, 1)
	// The name has the session's disk limit count it.
	dir := filepath.Join(s.run.session.Dir(), fmt.Sprintf("private-mcp-%s-%d", s.Name, s.starts))
	serving.Go(func() {
		defer closeTheirs()
		ended <- s.confine(ctx, dir, stdio)
	})
	return mcp.Pipes(ours[0], ours[1], func() error {
		cancel()
		err := <-ended
		if words, _ := lastWords(); words != "" {
			err = fmt.Errorf("%w; it last said: %s", err, redact.Text(words))
		}
		closeAll(ours[:]...)
		return err
	}), nil
}

// tail reads to the end, and returns the last of it.
func tail(r io.Reader) string {
	const size = 1000
	var last []byte
	for buf := make([]byte, 32<<10); ; {
		n, err := r.Read(buf)
		if last = append(last, buf[:n]...); len(last) > size {
			last = slices.Delete(last, 0, len(last)-size)
		}
		if err != nil {
			return strings.TrimSpace(string(last))
		}
	}
}

// confine runs the server in a sandbox of its own, whose files are in dir. It returns why that has ended.
func (s *server) confine(ctx context.Context, dir string, stdio [3]sandbox.Stream) error {
	r := s.run
	if err := errors.Join(disk.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	defer disk.RemoveAll(dir) //nolint:errcheck // it goes with the session
	spec, certificates, err := s.spec(dir)
	if err != nil {
		return err
	}
	box, err := r.Backend.Create()
	if err != nil {
		return err
	}
	defer box.Close() //nolint:errcheck // its processes are gone or killed either way
	var serving sync.WaitGroup
	defer serving.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	spec.Stdio = stdio
	spec.Ready = func(e sandbox.Endpoints) error {
		g := s.newGateway(e.Inside, gateway.Options{Certificates: certificates})
		serving.Go(func() { g.Serve(ctx, e.DNS, append([]net.Listener{e.Connections}, e.HostPorts...)...) })
		serving.Go(func() {
			allowed := r.allowed[policy.Memory]
			poll(ctx, time.Second, func() bool {
				if allowed > 0 && e.Probe.Usage(allowed).Memory > allowed {
					stop(errors.New("it went over limits.memory"))
				}
				return true
			})
		})
		// `oxpen why` and `oxpen request` are the agent's.
		return errors.Join(e.Control.Close(), r.recorder.note(event.Event{
			Kind: event.Exec, Target: commandLine(spec.Command), Cwd: spec.Dir, Parent: 1, Rule: s.Rule, Reason: "the MCP server " + s.Name + ", in a sandbox of its own",
		}))
	}
	exit, err := box.Run(ctx, spec)
	if err == nil {
		return fmt.Errorf("it ended with exit code %d", exit)
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *server) spec(dir string) (spec sandbox.Spec, _ *trust.Authority, err error) {
	r := s.run
	spec = sandbox.Spec{
		Command: s.commandLine(), Dir: r.Places.Home, Home: r.Places.Home, Limits: kernelLimits(r.policy), HostPorts: hostPorts(r.policy), Lender: r.authority.inside,
	}
	// Of the run's policy it gets nothing that writes through to the host.
	p := policy.Merge()
	p.Files.Read, p.Env, p.Secrets = r.policy.Files.Read, r.policy.Env, s.held
	own := &run{Supervisor: r.Supervisor, policy: p, view: &workspace.View{Scratch: dir}, brokered: brokered{placeholders: s.placeholders}}
	if own.host, err = r.chooseView(r.root, p, spec.Command[0]); err != nil {
		return spec, nil, err
	} else if own.brokered.certificates, err = trust.New(r.session.Info().ID); err != nil {
		return spec, nil, err
	}
	mounts, err := own.host.Prepare(dir, dir, nil)
	trusted, trustErr := own.brokeredMounts()
	// Two overlays of one upper folder would each miss the other's writes. A plain copy can be mounted twice.
	files := []sandbox.Mount{{Kind: sandbox.Borrowed, Path: r.root}}
	if r.view.Plain {
		files = r.view.Mounts
	}
	spec.Mounts, spec.Env = slices.Concat(mounts, files, trusted), s.environment(own.host.Env)
	return spec, own.brokered.certificates, errors.Join(err, trustErr)
}

func (s *server) environment(chosen []string) (list []string) {
	r := s.run
	chosen = r.concealed(chosen)
	env := map[string]string{}
	for _, pair := range chosen {
		name, value, _ := strings.Cut(pair, "=")
		// A variable such as VIRTUAL_ENV or NODE_PATH would have it load the agent's code.
		if name == "PATH" {
			env[name] = strings.Join(s.searchPath(value), ":")
		} else if !slices.ContainsFunc(filepath.SplitList(value), func(dir string) bool { return filepath.IsAbs(dir) && s.inWorkspace(dir) }) {
			env[name] = value
		}
	}
	for _, secret := range r.policy.Secrets {
		delete(env, secret.Name)
	}
	for _, name := range trust.Variables {
		env[name] = trustInside + "/bundle.pem"
	}
	env["GIT_CONFIG_SYSTEM"], env["PWD"] = trustInside+"/gitconfig", r.Places.Home
	maps.Copy(env, s.placeholders)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}

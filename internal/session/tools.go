package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/hostview"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/internal/toolchains"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/workspace"
)

// maxInstall is how long an install may take.
const maxInstall = time.Hour

// Provision gets what a VM for this checkout boots from.
func (s *Supervisor) Provision(ctx context.Context, backend sandbox.Virtual, change sandbox.Preparation) (sandbox.Image, error) {
	provisioner, ok := backend.(sandbox.Provisioner)
	if !ok {
		return sandbox.Image{}, errors.New("this VM backend has nothing to prepare")
	}
	p, err := s.Places.Policy()
	if err == nil {
		err = s.Places.MakeState()
	}
	if err != nil {
		return sandbox.Image{}, err
	}
	m := s.describeMachine(p)
	if own := p.VM.Image; change.Image != "" && own.Value != "" {
		m.Image = ""
		s.Notice(fmt.Sprintf("%s: runs here use %s in place of the default image", own.Rule, own.Value), "")
	}
	return provisioner.Prepare(ctx, m, change)
}

// installTools gives m the layer that has the run's agent, toolchains and packages, if its image lacks any.
func (r *run) installTools(ctx context.Context, backend sandbox.Virtual, m *sandbox.Machine, tell func(step string, done, total int64)) (err error) {
	provisioner, ok := backend.(sandbox.Provisioner)
	if !ok {
		return nil
	}
	// This can take minutes. Ctrl-C must fail the run, which then removes its empty session, and not kill it.
	if !signal.Ignored(os.Interrupt) {
		interrupted, stop := signal.NotifyContext(ctx, os.Interrupt)
		defer stop()
		defer func() { err = cmp.Or(context.Cause(interrupted), err) }()
		// A second one kills.
		context.AfterFunc(interrupted, stop)
		ctx = interrupted
	}
	defer tell("", 0, 0)
	image, err := provisioner.Prepare(ctx, *m, sandbox.Preparation{})
	if err != nil {
		return err
	}
	var agent toolchains.Agent
	if r.agent != nil && !strings.Contains(r.Command[0], "/") {
		agent = toolchains.Agent{Program: r.agent.Command, Package: r.agent.NPM}
	}
	steps := toolchains.Plan(r.toolchainHost(), r.policy, agent, image.Programs)
	if len(steps) == 0 {
		return nil
	}
	var name strings.Builder
	for _, step := range steps {
		in := &installer{run: r, step: step}
		from, err := registriesOf(r.toolchainHost(), step, in.policyOver())
		if err != nil {
			return err
		}
		fmt.Fprintf(&name, "%q%q", step.Command(toolchains.Install), from)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxInstall, errors.New("it has taken an hour"))
	defer cancel()
	m.Layer, err = provisioner.Install(ctx, *m, name.String(), func(backend sandbox.Backend) error { return r.install(ctx, backend, steps, tell) })
	return err
}

// registriesOf returns the settings that tell a step where to download, without tokens. They are part
// of a layer's name, or one project's registry would supply the agent of every other.
func registriesOf(host toolchains.Host, step toolchains.Step, above *policy.Policy) ([]string, error) {
	presets := policy.Merge(step.Own(host, above).Layers...)
	view, err := hostview.Choose(hostview.Host{Home: host.Home, Root: host.Root, Env: host.Env, VM: true}, presets, "")
	if err != nil {
		return nil, err
	}
	return view.Registries(), nil
}

func (r *run) toolchainHost() toolchains.Host {
	return toolchains.Host{Home: r.Places.Home, Root: r.root, Dir: r.dir, Cache: filepath.Join(r.Places.State, "registries"), Env: os.Environ()}
}

// install has a history of its own, because its layer serves many sessions.
func (r *run) install(ctx context.Context, backend sandbox.Backend, steps []toolchains.Step, tell func(string, int64, int64)) (err error) {
	var all []string
	for _, step := range steps {
		all = append(all, step.Installs...)
	}
	var id [6]byte
	_, _ = rand.Read(id[:]) // it never fails
	// The session that it is for stays the checkout's latest.
	began, listed := time.Now(), r.session.Info().Started.Add(-time.Second)
	info := workspace.Info{ID: hex.EncodeToString(id[:]), Root: r.root, Started: listed, Command: "install " + strings.Join(all, " ")}
	log := "`oxpen log " + info.ID + "`"
	r.Notice("installing into the VM, for this run and later ones: "+text.List(all, 8), log+" shows what that downloads")
	history, err := r.OpenHistory()
	if err != nil {
		return err
	}
	journal, err := history.Begin(info)
	if err != nil {
		return err
	}
	newRecorder := func() *recorder {
		return &recorder{journal: journal, session: info.ID, conceal: func(s string) string { return s }, warned: func(event.Event) {}}
	}
	rec := newRecorder()
	defer func() {
		exit := 0
		if err != nil {
			exit = ExitFailed
		}
		_ = rec.note(event.Event{Kind: event.End, Target: info.Command, Exit: &exit, Duration: time.Since(began).Round(time.Millisecond).Seconds()}) // failure keeps it
		err = errors.Join(err, journal.Close(), rec.failure())
	}()
	if err := rec.Record(event.Event{Kind: event.Start, Target: info.Command, Cwd: "/", Backend: r.BackendName, PolicyHash: r.policy.Hash()}); err != nil {
		return err
	}
	dir := filepath.Join(r.view.Scratch, "install")
	defer disk.RemoveAll(dir) //nolint:errcheck // it goes with the session
	for i, step := range steps {
		tell("installing "+text.List(step.Installs, 3), 0, 0)
		// With a recorder of its own, it blames no earlier step's refusal.
		in := &installer{run: r, backend: backend, recorder: newRecorder(), step: step, dir: filepath.Join(dir, fmt.Sprint(i))}
		if err := cmp.Or(in.do(ctx), in.recorder.failure()); err != nil {
			return hint.With(fmt.Errorf("cannot install %s in the VM: %w", text.List(step.Installs, 8), err), in.remedy(err, log))
		}
	}
	return nil
}

package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/console"
	"github.com/oxpen/oxpen/internal/gateway"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/sandbox"
)

// supervise runs the command, and returns when nothing of it is left.
func (r *run) supervise(ctx context.Context) (exit int, err error) {
	defer r.history() //nolint:errcheck // nothing may use the history once the run has returned
	streams, err := console.Open(r.policy.Clipboard.On)
	if err != nil {
		return 0, err
	}
	var serving sync.WaitGroup
	ctx, stopServing := context.WithCancel(ctx)
	defer func() {
		stopServing()
		serving.Wait()
		if err != nil {
			r.closeBox() // or the streams might never end
		}
		err = errors.Join(err, streams.Close())
	}()
	spec := sandbox.Spec{
		Command: r.Command, Dir: r.dir, Home: r.Places.Home, Nested: r.policy.Nested.On,
		Env:   slices.Concat(r.host.Env, []string{"PWD=" + r.dir, "OXPEN_SESSION=" + r.session.Info().ID}),
		Stdio: streams.Stdio(), Signals: streams.Signals(),
		Ready: func(e sandbox.Endpoints) error {
			if err := r.begin(); err != nil {
				return errors.Join(err, e.Connections.Close(), e.DNS.Close(), e.Control.Close())
			}
			serving.Go(func() { gateway.New(r.policy, r.recorder).Serve(ctx, e.Connections, e.DNS) })
			serving.Go(func() { r.serveWhy(ctx, e.Control) })
			r.announce(e.Skipped)
			return streams.Start(e.Terminal)
		},
		Exec:    func(p sandbox.Process) error { return r.recorder.exec(p) },
		Refused: func(p sandbox.Process, call string) { r.recorder.refusedCall(p, call) },
		Stopped: func() { r.recorder.paused(streams.Suspend) },
	}
	exit, err = r.start(ctx, spec)
	if failed, ok := errors.AsType[*sandbox.MountError](err); ok && failed.Path == r.root && !r.view.Plain {
		r.closeBox()
		if err := r.view.UsePlainCopy(); err != nil {
			return 0, err
		}
		if r.box, err = r.Backend.Create(); err != nil {
			return 0, err
		}
		exit, err = r.start(ctx, spec)
	}
	failed, neverRan := errors.AsType[*sandbox.CommandError](err)
	if r.launched = r.recorder != nil && !neverRan; neverRan {
		return failed.ExitCode, hint.With(err, commandRemedy(failed))
	}
	return exit, err
}

func (r *run) start(ctx context.Context, spec sandbox.Spec) (int, error) {
	mounts, err := r.host.Prepare(r.session.Dir(), r.view.Scratch, r.view.HomeFiles)
	if err != nil {
		return 0, fmt.Errorf("making the session's home and caches: %w", err)
	}
	spec.Mounts = slices.Concat(mounts, r.view.Mounts)
	return r.box.Run(ctx, spec)
}

func (r *run) begin() error {
	history, err := r.history()
	if err != nil {
		return err
	}
	info := r.session.Info()
	rec := &recorder{history: history, session: info.ID}
	err = rec.Record(event.Event{
		Kind: event.Start, Target: info.Command, Cwd: r.dir,
		Backend: r.BackendName, PolicyHash: r.policy.Hash(), BaseCommit: info.BaseCommit,
	})
	if err == nil {
		r.recorder = rec
	}
	return err
}

func commandRemedy(failed *sandbox.CommandError) string {
	if failed.ExitCode == 126 {
		return "check that it is a program and that you may execute it"
	}
	if _, err := os.Stat(failed.Name); err == nil {
		return "the sandbox lacks the file or its interpreter; add the folder that holds it to files.read in the policy"
	}
	return "check the name and your PATH; a shell's aliases and functions are not programs"
}

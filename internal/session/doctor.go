package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/secrets"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
)

// A Health is the result of a Check.
type Health string

// A warning does not keep oxpen from running.
const (
	Healthy Health = "ok"
	Warning Health = "warning"
	Failed  Health = "failed"
)

// A Check is one line of `oxpen doctor`.
type Check struct {
	Name   string `json:"check"`
	State  Health `json:"state"`
	Detail string `json:"detail"`
	Hint   string `json:"hint,omitempty"`
}

// Diagnose tries out what a run needs. It guesses nothing from version numbers.
func (s *Supervisor) Diagnose(ctx context.Context) (checks []Check) {
	add := func(name string, otherwise Health, detail string, err error) bool {
		if err != nil {
			checks = append(checks, Check{name, otherwise, err.Error(), hint.Of(err)})
		} else {
			checks = append(checks, Check{name, Healthy, detail, ""})
		}
		return err == nil
	}
	confines := add("sandbox", Failed, "a command ran under the "+s.BackendName+" backend", s.probe(ctx))
	if add("state", Failed, s.Places.State, s.Places.MakeState()) {
		_, err := s.OpenHistory()
		if add("history", Failed, s.Places.History(), err); confines {
			add("overlay", Warning, "sessions are copy-on-write", s.probeOverlay(ctx))
			checks = append(checks, s.selfTest(ctx)...)
		}
	}
	user, err := s.Places.userLayer()
	detail := s.Places.UserPolicy()
	if user == nil {
		detail = "the defaults; there is no " + detail
	}
	if err == nil {
		_, err = s.chooseView(s.Places.State, layers{user: user}.merge(), "")
	}
	add("policy", Failed, detail, err)
	if err == nil {
		checks = append(checks, s.trySecrets(ctx)...)
	}
	add("limits", Warning, describeEnforcement(), nil)
	git, err := exec.LookPath("git")
	add("git", Warning, git, hint.With(err, "install git to run in a repository; a plain folder works without it"))
	return checks
}

// probe runs oxpen itself in a sandbox.
func (s *Supervisor) probe(ctx context.Context, mounts ...sandbox.Mount) error {
	host, err := s.chooseView(s.Places.State, policy.Merge(), "")
	if err != nil {
		return err
	}
	_, err = s.trial(ctx, sandbox.Spec{Mounts: append(host.ReadOnly(), mounts...)}, "version")
	return err
}

// trial runs oxpen with args in a sandbox that has no gateway, and returns its output.
func (s *Supervisor) trial(ctx context.Context, spec sandbox.Spec, args ...string) ([]byte, error) {
	const maxOutput = 64 << 10
	box, err := s.Backend.Create()
	if err != nil {
		return nil, err
	}
	from, to, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, box.Close())
	}
	read := inBackground(func() ([]byte, error) {
		defer from.Close()
		return io.ReadAll(io.LimitReader(from, maxOutput))
	})
	spec.Command, spec.Dir, spec.Stdio[1].Pipe = append([]string{sandbox.BinDir + "/oxpen"}, args...), "/", to
	spec.Ready = func(e sandbox.Endpoints) error {
		return errors.Join(e.Connections.Close(), e.DNS.Close(), e.Control.Close())
	}
	exit, err := box.Run(ctx, spec)
	if err == nil && exit != 0 {
		err = fmt.Errorf("a trial command exited with %d", exit)
	}
	err = errors.Join(err, box.Close(), to.Close())
	output, readErr := read()
	return output, errors.Join(err, readErr)
}

// trySecrets reads each source as a run here would. The values go nowhere.
func (s *Supervisor) trySecrets(ctx context.Context) []Check {
	p, err := s.Places.Policy()
	if err != nil {
		return []Check{{"policy", Failed, err.Error(), hint.Of(err)}}
	}
	checks := make([]Check, len(p.Secrets))
	var trying sync.WaitGroup
	for i, secret := range p.Secrets {
		trying.Go(func() {
			checks[i] = Check{"secret", Healthy, fmt.Sprintf("%s has a value, from its %s source (%s)", secret.Name, secret.Source, secret.Rule), ""}
			host := secrets.Host{Home: s.Places.Home, Root: s.Places.Root, Env: os.Environ()}
			for _, missing := range secrets.Load(ctx, p.Secrets[i:i+1], host).Missing() {
				checks[i] = Check{"secret", Warning, missing.Error(), hint.Of(missing)}
			}
		})
	}
	trying.Wait()
	return checks
}

func (s *Supervisor) probeOverlay(ctx context.Context) error {
	dir, err := os.MkdirTemp(s.Places.State, "doctor-")
	if err != nil {
		return err
	}
	m := sandbox.Mount{Kind: sandbox.Overlay, Path: "/trial", Lower: []string{filepath.Join(dir, "lower")}, Upper: filepath.Join(dir, "upper"), Work: filepath.Join(dir, "work")}
	if err = errors.Join(os.Mkdir(m.Lower[0], 0o700), os.Mkdir(m.Upper, 0o700), os.Mkdir(m.Work, 0o700)); err == nil {
		err = s.probe(ctx, m)
	}
	if failed, ok := errors.AsType[*sandbox.MountError](err); ok {
		err = hint.With(errors.New("each session makes a plain copy, because the state folder cannot hold an overlay: "+failed.Cause),
			"set XDG_STATE_HOME to a folder on ext4, XFS or Btrfs")
	}
	return errors.Join(err, disk.RemoveAll(dir))
}

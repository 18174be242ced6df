package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/gateway"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/hostview"
	"github.com/oxpen/oxpen/internal/redact"
	"github.com/oxpen/oxpen/internal/secrets"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/internal/toolchains"
	"github.com/oxpen/oxpen/internal/trust"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
)

// An installer carries out one step. Its commands get the user's choice of registry, and a placeholder
// for that registry's token. They get no other secret, no file of the workspace and none of the policy's variables.
type installer struct {
	run      *run
	backend  sandbox.Backend
	recorder *recorder
	step     toolchains.Step
	dir      string // is shown at trustInside

	env          []string
	secrets      *secrets.Broker
	certificates *trust.Authority
}

// registryVariables are those of the host that an installer gets.
var registryVariables = []string{"GOPROXY", "GOSUMDB", "GOAUTH", "npm_config_registry", "NPM_CONFIG_REGISTRY"}

// policyOver returns the run's policy with other presets, and with no secret or host port but theirs.
func (in *installer) policyOver(presets ...*policy.Layer) *policy.Policy {
	l := in.run.layers
	l.toolchains, l.agent, l.ports = presets, nil, nil
	p, own := l.merge(), policy.Merge(presets...)
	p.Secrets, p.HostPorts, p.Publish, p.Servers = own.Secrets, own.HostPorts, nil, nil
	return p
}

func (in *installer) do(ctx context.Context) error {
	own := in.step.Own(in.run.toolchainHost(), in.policyOver())
	for _, problem := range own.Problems {
		in.run.Notice(problem.Error(), "")
	}
	if err := in.furnish(ctx, own); err != nil {
		return err
	}
	closed, err := policy.Parse("built-in", []byte("network.default = 'deny'"))
	if err != nil {
		return err
	}
	printed, err := in.confine(ctx, toolchains.Registries, policy.Merge(closed))
	if err != nil {
		return err
	}
	named, err := in.step.Named(printed, in.policyOver())
	if err == nil {
		_, err = in.confine(ctx, toolchains.Install, in.policyOver(append(named, own.Layers...)...))
	}
	return err
}

// furnish makes the environment, and the folder with the certificates and a home to copy.
func (in *installer) furnish(ctx context.Context, own toolchains.Presets) (err error) {
	r, presets := in.run, policy.Merge(own.Layers...)
	in.secrets = secrets.Load(ctx, presets.Secrets, secrets.Host{Home: r.Places.Home, Root: r.root, Env: own.Sources})
	in.recorder.conceal = in.secrets.Conceal
	view, err := hostview.Choose(hostview.Host{Home: r.Places.Home, Root: r.root, Own: r.Places.own(), Env: os.Environ(), VM: true}, presets, "")
	if err != nil {
		return err
	} else if _, err := view.Prepare(in.dir, in.dir, nil); err != nil {
		return err
	} else if in.certificates, err = trust.New(in.recorder.session); err != nil {
		return err
	}
	in.env = slices.DeleteFunc(view.Env, func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !slices.Contains(registryVariables, name)
	})
	for name, placeholder := range in.secrets.Issue([]byte(rand.Text())) {
		in.env = append(in.env, name+"="+placeholder)
	}
	for _, name := range trust.Variables {
		in.env = append(in.env, name+"="+trustInside+"/bundle.pem")
	}
	bundle, _ := in.certificates.Bundles()
	return os.WriteFile(filepath.Join(in.dir, "bundle.pem"), bundle, 0o644)
}

// confine runs one phase under p, and returns the start of its standard output.
func (in *installer) confine(ctx context.Context, phase toolchains.Phase, p *policy.Policy) (string, error) {
	box, err := in.backend.Create()
	if err != nil {
		return "", err
	}
	defer box.Close() //nolint:errcheck // its processes are gone or killed either way
	var serving sync.WaitGroup
	defer serving.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	spec := sandbox.Spec{
		Command: in.step.Command(phase), Env: in.env, Dir: "/", Home: "/tmp/home", HostPorts: hostPorts(p),
		Mounts: []sandbox.Mount{{Kind: sandbox.System, Path: trustInside, Source: in.dir}},
		Ready: func(e sandbox.Endpoints) error {
			g := gateway.New(unasked{p}, trafficRecorder{in.recorder}, gateway.Options{Secrets: in.secrets, Certificates: in.certificates, Proxy: gateway.HostProxy()})
			serving.Go(func() { g.Serve(ctx, e.DNS, append([]net.Listener{e.Connections}, e.HostPorts...)...) })
			return errors.Join(e.Control.Close(), in.recorder.note(event.Event{Kind: event.Exec, Target: commandLine(in.step.Summary(phase)), Cwd: "/", Parent: 1}))
		},
	}
	var said [3]func() (string, error)
	for i := 1; i < len(said); i++ {
		ours, theirs, err := os.Pipe()
		if err != nil {
			return "", err
		}
		defer ours.Close()
		defer theirs.Close()
		spec.Stdio[i].Pipe, said[i] = theirs, inBackground(func() (string, error) { return head(ours), nil })
	}
	exit, err := box.Run(ctx, spec)
	if err = errors.Join(cmp.Or(context.Cause(ctx), err), spec.Stdio[1].Pipe.Close(), spec.Stdio[2].Pipe.Close()); err != nil {
		return "", err
	}
	_ = box.Close() // or the streams might never end
	stdout, _ := said[1]()
	if stderr, _ := said[2](); exit != 0 {
		return "", fmt.Errorf("it ended with exit code %d%s", exit, gist(stderr))
	}
	return stdout, nil
}

// head reads to the end, and returns the first of it.
func head(r io.Reader) string {
	first, _ := io.ReadAll(io.LimitReader(r, 1<<20)) // what was read is all there is
	_, _ = io.Copy(io.Discard, r)
	return string(first)
}

// gist picks from a package manager's standard error the lines that say why it failed.
func gist(stderr string) string {
	const most = 3
	var all, marked []string
	for line := range strings.Lines(stderr) {
		if line = text.Shorten(redact.Text(strings.TrimSpace(line)), 300); line == "" {
			continue
		}
		all = append(all, line)
		if slices.ContainsFunc([]string{"E: ", "dpkg: error", "npm error", "npm ERR!", "go: ", "error: "}, func(mark string) bool { return strings.HasPrefix(line, mark) }) {
			marked = append(marked, line)
		}
	}
	if len(marked) > 0 {
		return ": " + strings.Join(marked[:min(len(marked), most)], "; ")
	} else if len(all) > 0 {
		return ": " + strings.Join(all[max(len(all)-most, 0):], "; ")
	}
	return ""
}

func (in *installer) remedy(err error, log string) string {
	if refusals := in.recorder.latest(); len(refusals) > 0 {
		last := refusals[len(refusals)-1]
		return fmt.Sprintf("%s; %s; %s has all requests", last.Reason, cmp.Or(last.Hint, "check the network"), log)
	}
	return cmp.Or(hint.Of(err), "check the names, or set vm.image to an image that has it; "+log+" has all requests")
}

// unasked is the authority of an install, which nobody watches.
type unasked struct{ policy *policy.Policy }

// Policy implements gateway.Authority.
func (u unasked) Policy() *policy.Policy { return u.policy }

// AskHost implements gateway.Authority.
func (u unasked) AskHost(_ context.Context, _ net.Conn, host policy.Host, port uint16) policy.Decision {
	return refusedUnasked(u.policy.Decide(host, port))
}

// AskRequest implements gateway.Authority.
func (unasked) AskRequest(_ context.Context, _ net.Conn, q gateway.Question) policy.Decision {
	return refusedUnasked(q.Decision)
}

func refusedUnasked(d policy.Decision) policy.Decision {
	d.Verdict = policy.Deny
	return d
}

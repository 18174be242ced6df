package cli

import (
	"cmp"
	"errors"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/internal/session"
	"github.com/oxpen/oxpen/sandbox"
)

// Backends are those that a build has. The first that is not nil is the default.
type Backends struct {
	Landlock sandbox.Backend
	VM       sandbox.Virtual
}

// A backendName is the value of --backend.
type backendName string

const (
	landlockBackend backendName = "landlock"
	vmBackend       backendName = session.VMBackend
)

func (n *backendName) String() string { return string(*n) }
func (n *backendName) Type() string   { return "string" }
func (n *backendName) Set(value string) error {
	if *n = backendName(value); !slices.Contains([]backendName{landlockBackend, vmBackend}, *n) {
		return errors.New("use landlock or vm")
	}
	return nil
}

func (a *app) addBackendFlag(cmd *cobra.Command) {
	cmd.Flags().Var(&a.chosen, "backend", "what makes the sandbox: `landlock|vm`\n(default: "+string(a.backends.standard())+")")
	_ = cmd.RegisterFlagCompletionFunc("backend", cobra.FixedCompletions([]string{string(landlockBackend), string(vmBackend)}, cobra.ShellCompDirectiveNoFileComp)) // fails only for an unknown flag
}

// inOneMachine spares a command a boot for each of its sandboxes.
func (a *app) inOneMachine(cmd *cobra.Command) {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if guest := a.supervisor().TrialMachine(); guest != nil {
			a.backend = guest
			defer guest.Close() //nolint:errcheck // it has only held trials
		}
		return run(cmd, args)
	}
}

func (a *app) backendName() backendName { return cmp.Or(a.chosen, a.backends.standard()) }

func (b Backends) standard() backendName {
	if b.Landlock != nil {
		return landlockBackend
	}
	return vmBackend
}

// named returns a backend that refuses to start anything, if this build lacks the real one.
func (b Backends) named(name backendName) sandbox.Backend {
	switch {
	case name == landlockBackend && b.Landlock != nil:
		return b.Landlock
	case name == landlockBackend:
		return missingBackend{&sandbox.UnsupportedError{Cause: "the landlock backend needs Linux", Remedy: "leave out --backend"}}
	case b.VM != nil:
		return b.VM
	}
	return missingBackend{noVM()}
}

// virtual returns the VM backend, or says how to get a build that has it.
func (a *app) virtual() (sandbox.Virtual, error) {
	if a.backends.VM == nil {
		return nil, noVM()
	}
	return a.backends.VM, nil
}

func noVM() error {
	switch runtime.GOOS {
	case "linux":
		return &sandbox.UnsupportedError{
			Cause:  "this build of oxpen has no VM backend",
			Remedy: "install QEMU, and in oxpen's source run `CGO_ENABLED=0 go install -tags qemu ./cmd/oxpen`",
		}
	case "darwin":
		return &sandbox.UnsupportedError{
			Cause:  "this build of oxpen cannot run a sandbox, because it lacks the driver for Apple Virtualization",
			Remedy: "in oxpen's source run `packaging/macos/install.sh`, which builds and signs one that can",
		}
	}
	return &sandbox.UnsupportedError{Cause: "oxpen has no sandbox for " + runtime.GOOS, Remedy: "run it on Linux or macOS"}
}

type missingBackend struct{ why error }

func (m missingBackend) Create() (sandbox.Sandbox, error) { return nil, m.why }

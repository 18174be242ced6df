package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/Code-Hex/vz/v3"

	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm"
)

// A driver's machines run in a service that macOS starts for this process, and ends with it.
type driver struct{}

func (driver) Arch() string { return runtime.GOARCH }

func (driver) Start(d vm.Description) (vm.Instance, error) {
	m := &machine{stuck: make(chan error, 1)}
	if err := m.start(d); err != nil {
		m.release()
		return nil, explain(err)
	}
	return m, nil
}

// A machine is a [vm.Instance].
type machine struct {
	vz    *vz.VirtualMachine
	stuck chan error // why its power could not be cut
	// The console must have an input. Nothing is written to it, and it does not end.
	silence, speaker *os.File
	// vz copies no descriptor, and hands bare pointers to calls during which their finalizers could run.
	held []any
}

func (m *machine) hold(objects ...any) { m.held = append(m.held, objects...) }

func (m *machine) start(d vm.Description) error {
	config, err := m.configure(d)
	if err != nil {
		return err
	}
	if valid, err := config.Validate(); err != nil {
		return err
	} else if !valid {
		return errors.New("its configuration is not valid")
	}
	if m.vz, err = vz.NewVirtualMachine(config); err != nil {
		return err
	}
	return m.vz.Start()
}

func (m *machine) release() {
	_, _ = m.silence.Close(), m.speaker.Close() // they may be nil
	runtime.KeepAlive(m)
}

func (m *machine) Name() string { return "Apple Virtualization" }

// Wait misses no change of state: vz queues them from the machine's making on.
func (m *machine) Wait() error {
	defer m.release()
	for changes := m.vz.StateChangedNotify(); ; {
		select {
		case err := <-m.stuck:
			return fmt.Errorf("Apple Virtualization could not stop it: %w", err)
		case state := <-changes:
			if state == vz.VirtualMachineStateStopped {
				return nil
			} else if state == vz.VirtualMachineStateError {
				return errors.New("Apple Virtualization met an error of its own")
			}
		}
	}
}

func (m *machine) Kill() {
	// Stop also fails for a machine that has stopped by itself.
	if err := m.vz.Stop(); err != nil && m.vz.CanStop() {
		select {
		case m.stuck <- err:
		default:
		}
	}
}

func explain(err error) error {
	const script = "run `packaging/macos/install.sh` in oxpen's source"
	switch refusal, refused := errors.AsType[*vz.NSError](err); {
	case errors.Is(err, vz.ErrUnsupportedOSVersion):
		return &sandbox.UnsupportedError{Cause: "oxpen's VM needs macOS 13 or later", Remedy: "update macOS"}
	case errors.Is(err, vz.ErrBuildTargetOSVersion):
		return &sandbox.UnsupportedError{Cause: "this oxpen was built with an SDK older than macOS 13", Remedy: "update Xcode's command line tools, and " + script}
	case refused:
		return &sandbox.UnsupportedError{
			Cause:  "Apple Virtualization refused the VM: " + refusal.LocalizedDescription,
			Remedy: "if an entitlement is missing, " + script + ", which signs it; limits.memory must fit this Mac; and a Mac that is itself a VM cannot run one",
		}
	}
	return fmt.Errorf("starting the VM: %w", err)
}

package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/gateway"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/workspace"
)

// VMBackend is the name of the backend that is a [sandbox.Virtual].
const VMBackend = "vm"

// machine is what a run knows of its virtual machine, if it has one.
type machine struct {
	guest  sandbox.Guest
	noted  machineNote
	closed error
}

// A machineNote stays with a session whose last run was in a VM.
type machineNote struct {
	Image, Layer string
	// Lost means that the VM still runs, or did not stop in good order. Its disk may then hold work that the session lacks.
	Lost bool
}

func noteFile(s *workspace.Session) string { return filepath.Join(s.Dir(), "machine") }

// noteOf takes a damaged note for that of a VM which was lost.
func noteOf(s *workspace.Session) (note machineNote, inVM bool) {
	err := disk.Load(noteFile(s), &note)
	note.Lost = note.Lost || err != nil && !errors.Is(err, fs.ErrNotExist)
	return note, !errors.Is(err, fs.ErrNotExist)
}

// LostVM says why a stopped session may lack its last changes, or returns nil.
func LostVM(s *workspace.Session) error {
	if note, _ := noteOf(s); !note.Lost {
		return nil
	}
	return hint.With(fmt.Errorf("the VM of session %s did not stop in good order, so its disk may hold changes that are not here", s),
		fmt.Sprintf("`oxpen run --resume %s -- true` brings them back", s))
}

// Inherit has a fork use the backend of the session that it was made from.
func Inherit(fork, from *workspace.Session) error {
	note, inVM := noteOf(from)
	if note.Lost = false; !inVM {
		return nil
	}
	return disk.Save(noteFile(fork), &note)
}

func (s *Supervisor) inVM() bool { return s.BackendName == VMBackend }

// through returns a supervisor whose sandboxes are in a VM.
func (s *Supervisor) through(backend sandbox.Backend) *Supervisor {
	other := *s
	other.Backend, other.BackendName = backend, VMBackend
	return &other
}

// A VM keeps whatever memory it has once used, even for a cache, so it gets less than a sandbox of the host.
func (s *Supervisor) defaultMemory() int64 {
	if s.inVM() {
		return min(machineMemory()/2, 4e9)
	}
	return machineMemory() / 4 * 3
}

func (s *Supervisor) describeMachine(p *policy.Policy) sandbox.Machine {
	return sandbox.Machine{
		Store: filepath.Join(s.Places.State, "vm"), Image: p.VM.Image.Value,
		Memory: cmp.Or(limitOn(p, policy.Memory), s.defaultMemory()), Disk: limitOn(p, policy.Disk), CPUs: limitOn(p, policy.CPUs),
		Notice: s.Notice, Progress: s.Progress, Step: s.Step, Proxy: gateway.HostProxy(),
	}
}

// TrialMachine returns a VM such as a run here would get, or nil if the backend makes none.
func (s *Supervisor) TrialMachine() sandbox.Guest {
	virtual, ok := s.Backend.(sandbox.Virtual)
	if !ok {
		return nil
	}
	p, err := s.Places.Policy()
	if err != nil {
		p = policy.Merge() // doctor says what is wrong with it
	}
	return virtual.Open(s.describeMachine(p))
}

// chooseBackend keeps a session in a VM unless the user says otherwise, since anything else would be weaker in silence.
func (r *run) chooseBackend() error {
	if r.Resume == nil || r.inVM() {
		return nil
	}
	switch _, inVM := noteOf(r.Resume); {
	case !inVM:
	case !r.BackendNamed && r.Virtual == nil:
		return hint.With(fmt.Errorf("session %s ran in a VM, and this build of oxpen has no VM backend", r.Resume), "add `--backend "+r.BackendName+"` to go on without one")
	case !r.BackendNamed:
		r.Supervisor = r.through(r.Virtual)
	}
	return nil
}

// openBox starts a sandbox of the host at once, to be made while the run is prepared. A VM needs the policy first.
func (r *run) openBox() (err error) {
	if _, ok := r.Backend.(sandbox.Virtual); !ok {
		r.box, err = r.Backend.Create()
	}
	return err
}

// openMachine gives all sandboxes of the run one VM, if the backend makes them.
func (r *run) openMachine(ctx context.Context) (err error) {
	virtual, ok := r.Backend.(sandbox.Virtual)
	if r.Resume != nil {
		err = disk.RemoveAll(answersDir(r.session))
	}
	if err != nil || !ok && r.Resume == nil {
		return err
	} else if !ok {
		return r.leaveVM()
	}
	m := r.describeMachine(r.policy)
	if err := r.installTools(ctx, virtual, &m, r.Step); err != nil {
		return err
	}
	m.Checkout, m.Session = r.root, r.session.Dir()
	if !r.Remove {
		m.Recovery = fmt.Sprintf("the session has its changes up to a moment before; `oxpen run --resume %s -- true` brings back any others that reached the VM's disk", r.session)
	}
	r.noted, _ = noteOf(r.session)
	r.noted.Image, r.noted.Layer = m.Image, m.Layer
	if err := disk.Save(noteFile(r.session), &machineNote{m.Image, m.Layer, true}); err != nil {
		return err
	}
	r.guest = virtual.Open(m)
	r.Supervisor = r.through(r.guest)
	r.box, err = r.guest.Create()
	return err
}

// leaveVM keeps the note of a VM that was lost, whose disk is still to be read.
func (r *run) leaveVM() error {
	if err := LostVM(r.session); err != nil {
		r.Notice(err.Error(), hint.Of(err))
		return nil
	}
	return os.RemoveAll(noteFile(r.session))
}

// closeMachine may be called again, and gives the same result.
func (r *run) closeMachine() error {
	if r.guest == nil {
		return r.closed
	}
	err := r.guest.Close()
	// A VM that never got as far as the command has lost nothing, and may have brought nothing back.
	r.guest, r.noted.Lost = nil, r.ready && err != nil || !r.ready && r.noted.Lost
	if errors.Is(err, sandbox.ErrLeftover) {
		r.Notice(err.Error(), hint.Of(err))
		r.noted.Lost, err = true, nil
	}
	r.closed = errors.Join(err, disk.Save(noteFile(r.session), &r.noted))
	return r.closed
}

// refresh lets a sandbox that has copies of the host's files catch up with them, and they with it.
func refresh(ctx context.Context, inside sandbox.Inside) error {
	if copier, ok := inside.(sandbox.Copier); ok {
		return copier.Refresh(ctx)
	}
	return nil
}

// noteMemory names the limit if a VM's kernel has ended the command for it between two looks.
func (r *run) noteMemory() {
	if r.guest != nil && r.ready && r.budget.Level(policy.Memory, r.ports.probe.Usage(0).Memory) {
		r.limited.Store(true)
	}
}

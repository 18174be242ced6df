package link

import (
	"fmt"
	"io"
	"net/netip"
	"slices"

	"github.com/oxpen/oxpen/sandbox"
)

// What a guest of ours stays within.
const (
	maxPID       = 1 << 22
	maxExitCode  = 255
	maxPath      = 16 << 10 // a folder and a name in it, with room to spare
	maxArguments = 128 << 10
	maxAncestors = 16
	maxText      = 16 << 10
	maxList      = 1 << 16
	// MaxPacket is the largest DNS query.
	MaxPacket = 4096
)

// A Checked is a message that the host takes from the guest.
type Checked interface {
	Report | Reply | Pulse | Output
	valid() bool
}

// Take is Read for the host. What it returns has no number or length out of range, but may still be a lie.
func Take[M Checked](r io.Reader, limit int) (M, error) {
	m, err := Read[M](r, limit)
	if err == nil && !m.valid() {
		return *new(M), fmt.Errorf("%w: a %T with a field out of range", ErrMalformed, m)
	}
	return m, err
}

func all[T any](list []T, most int, valid func(T) bool) bool {
	return len(list) <= most && !slices.ContainsFunc(list, func(item T) bool { return !valid(item) })
}

func validPID(pid int) bool   { return pid >= 0 && pid <= maxPID }
func validCode(code int) bool { return code >= 0 && code <= maxExitCode }
func validPath(s string) bool { return len(s) <= maxPath }
func validText(s string) bool { return len(s) <= maxText }

func validUsage(u sandbox.Usage) bool {
	return u.Memory >= 0 && u.Memory < 1<<50 && u.Processes >= 0 && u.Processes <= maxPID
}

func validMountError(e sandbox.MountError) bool { return validPath(e.Path) && validText(e.Cause) }

func validProcess(p sandbox.Process) bool {
	size := 0
	for _, arg := range p.Args {
		size += len(arg) + 1
	}
	return validPID(p.PID) && validPID(p.Parent) && validPath(p.Path) && validPath(p.Dir) && all(p.Links, maxAncestors, validPath) && size <= maxArguments
}

func validObservation(o *sandbox.Observation) bool {
	const few = 64
	return validText(o.Kernel) && all(o.Namespaces, few, validText) && all(o.Interfaces, few, validText) && o.Sought >= 0 && all(o.Found, maxList, validPath) &&
		all(o.Mounts, maxList, func(m sandbox.SeenMount) bool { return validPath(m.Path) && validText(m.Type) })
}

func (r Report) valid() bool {
	switch r.Type {
	case Sealed:
		return all(r.Skipped, maxList, validMountError)
	case Started, Stopped:
		return true
	case Exec, Exited, Refused:
		return validProcess(r.Process) && validText(r.Text)
	case Reaped:
		return all(r.Exits, maxList, func(e sandbox.Exit) bool { return validPID(e.PID) && validCode(e.Code) })
	case Tried:
		return r.Try != nil && validProcess(r.Try.Process) && validPath(r.Try.Path) && validPath(r.Try.Watched)
	case Observed:
		return r.Observation != nil && validObservation(r.Observation)
	case Query:
		_, err := netip.ParseAddrPort(r.Text)
		return err == nil && len(r.Text) < maxHeader && len(r.Packet) <= MaxPacket
	case Ended:
		return validCode(r.Code) && validUsage(r.Usage) && r.Failure.valid()
	}
	return false
}

func (r Reply) valid() bool {
	return all(r.Processes, maxAncestors, validProcess) && validPID(r.PID) && validUsage(r.Usage) && len(r.Ports) <= maxList && r.Failure.valid()
}

func (f Failure) valid() bool {
	c := f.Command
	return len(f.Text) <= maxArguments+maxText && (f.Mount == nil || validMountError(*f.Mount)) && (c == nil || (c.ExitCode == 126 || c.ExitCode == 127) && validText(c.Cause))
}

func (p Pulse) valid() bool { return p.Failure.valid() }
func (Output) valid() bool  { return true }

// Fit cuts a process's paths to what the host takes. A command can make them longer with links and deep folders.
func Fit(p sandbox.Process) sandbox.Process {
	cut := func(s string) string { return s[max(len(s)-maxPath, 0):] } // rules go by the end
	p.Path, p.Dir, p.Links = cut(p.Path), cut(p.Dir), slices.Clone(p.Links)
	for i, name := range p.Links {
		p.Links[i] = cut(name)
	}
	return p
}

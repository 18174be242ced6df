package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
)

// ports are the sandbox's that are open on the host's loopback.
type ports struct {
	ctx     context.Context
	probe   sandbox.Probe
	serving *sync.WaitGroup

	mu   sync.Mutex
	open []policy.Port
}

const maxPublished, maxPublishedConnections = 64, 512

func hostPorts(p *policy.Policy) (numbers []uint16) {
	for _, port := range p.HostPorts {
		numbers = append(numbers, port.Inside)
	}
	return numbers
}

func checkPorts(p *policy.Policy) (err error) {
	for _, port := range p.Publish {
		err = errors.Join(err, checkPort(p, port))
	}
	return err
}

// checkPort refuses what would lead from the host back to the host.
func checkPort(p *policy.Policy, port policy.Port) error {
	if slices.Contains(hostPorts(p), port.Inside) || slices.Contains(hostPorts(p), port.Host) {
		return hint.With(fmt.Errorf("%d:%d cannot be published, because the sandbox has that port from the host", port.Host, port.Inside), "use other numbers for one of the two")
	}
	return nil
}

func loopback(port uint16) string {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port).String()
}

func describePort(p policy.Port) string { return fmt.Sprintf("%s → %d", loopback(p.Host), p.Inside) }

func (p *ports) list() (lines []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, port := range p.open {
		lines = append(lines, describePort(port))
	}
	return lines
}

func (r *run) unpublished() []uint16 {
	listening := r.ports.probe.Listening()
	r.ports.mu.Lock()
	defer r.ports.mu.Unlock()
	return slices.DeleteFunc(listening, func(n uint16) bool {
		return slices.Contains(hostPorts(r.policy), n) || slices.ContainsFunc(r.ports.open, func(p policy.Port) bool { return p.Inside == n })
	})
}

func (r *run) publishAll(ctx context.Context, probe sandbox.Probe, serving *sync.WaitGroup) error {
	r.ports.ctx, r.ports.probe, r.ports.serving = ctx, probe, serving
	for _, port := range r.policy.Publish {
		if _, err := r.publish(port); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) publishTyped(typed string) (string, error) {
	port, err := policy.ParsePort(typed)
	if err == nil {
		err = checkPort(r.policy, port)
	}
	if err == nil {
		asFlag, _ := policy.PortFlags([]string{typed}, nil) // it has just parsed
		err = r.layers.organisation.Permits(asFlag)
	}
	if port.Rule = "oxpen publish"; err != nil {
		return "", err
	}
	return r.publish(port)
}

// publish returns the address on the host.
func (r *run) publish(port policy.Port) (string, error) {
	p := &r.ports
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.open, func(old policy.Port) bool {
		return old.Inside == port.Inside && (old.Host == port.Host || port.Host == 0)
	}); i >= 0 {
		return loopback(p.open[i].Host), nil
	} else if len(p.open) == maxPublished {
		return "", hint.With(fmt.Errorf("a run can publish %d ports", maxPublished), "resume the session to start afresh")
	}
	listener, err := net.Listen("tcp4", loopback(port.Host))
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	if err != nil {
		return "", hint.With(fmt.Errorf("cannot publish on %s: %w", loopback(port.Host), err), fmt.Sprintf("choose another port on the host, as HOST_PORT:%d; 0:%[1]d takes any that is free", port.Inside))
	}
	port.Host = listener.Addr().(*net.TCPAddr).AddrPort().Port()
	if err := r.recorder.Record(event.Event{Kind: event.Publish, Target: describePort(port), Rule: port.Rule}); err != nil {
		return "", errors.Join(err, listener.Close())
	}
	listeners := []net.Listener{listener}
	// Many clients take localhost for ::1. Without it, they fall back.
	if second, err := net.Listen("tcp6", netip.AddrPortFrom(netip.IPv6Loopback(), port.Host).String()); err == nil {
		listeners = append(listeners, second)
	}
	for _, l := range listeners {
		p.serving.Go(func() {
			acceptAll(p.ctx, l, maxPublishedConnections, func(conn net.Conn) { p.forward(conn, port.Inside) })
		})
	}
	p.open = append(p.open, port)
	return loopback(port.Host), nil
}

func (p *ports) forward(outside net.Conn, port uint16) {
	defer outside.Close()
	inside, err := p.probe.Dial(port)
	if err != nil {
		return
	}
	defer inside.Close()
	both := func() { _, _ = outside.Close(), inside.Close() }
	defer context.AfterFunc(p.ctx, both)()
	pass := func(to, from net.Conn) {
		if _, err := io.Copy(to, from); err != nil || to.(interface{ CloseWrite() error }).CloseWrite() != nil {
			both()
		}
	}
	var passing sync.WaitGroup
	passing.Go(func() { pass(inside, outside) })
	pass(outside, inside)
	passing.Wait()
}

package vm

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm/internal/link"
)

// ways are a sandbox's ways out.
type ways struct {
	connections, control *listener
	hostPorts            map[uint16]*listener
	names                *nameServer
}

// endpoints also opens the sandbox's ways to the guest's streams.
func (r *running) endpoints(terminal *os.File, skipped []sandbox.MountError) sandbox.Endpoints {
	w := &ways{
		connections: newListener(), control: newListener(), hostPorts: map[uint16]*listener{},
		names: &nameServer{closer: newCloser(), job: r.job, queries: make(chan link.Report, 256)},
	}
	e := sandbox.Endpoints{Connections: w.connections, Control: w.control, DNS: w.names, Terminal: terminal, Skipped: r.skipped, Inside: r, Probe: r}
	for _, port := range r.spec.HostPorts {
		w.hostPorts[port] = newListener()
		e.HostPorts = append(e.HostPorts, w.hostPorts[port])
	}
	for _, failure := range skipped {
		e.Skipped = append(e.Skipped, &failure)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ways, r.sandboxes[r.id] = w, r
	return e
}

// handle takes a stream that the guest has opened. Whatever address that names, the gateway decides on it.
func (m *machine) handle(h link.Header, conn *link.Conn) {
	m.mu.Lock()
	r := m.sandboxes[h.Job]
	m.mu.Unlock()
	local, localErr := netip.ParseAddrPort(h.Local)
	remote, remoteErr := netip.ParseAddrPort(h.Remote)
	conn.Local, conn.Remote = net.TCPAddrFromAddrPort(local), net.TCPAddrFromAddrPort(remote)
	var to *listener
	switch addr := local.Addr(); {
	case r == nil:
	case h.Purpose == link.ForControl:
		to = r.ways.control
	case localErr != nil || remoteErr != nil || addr.Zone() != "":
	case h.Purpose == link.ForGateway && addr.Is4() && !addr.IsLoopback():
		to = r.ways.connections
	case h.Purpose == link.ForHostPort && (addr == netip.IPv6Loopback() || addr == netip.AddrFrom4([4]byte{127, 0, 0, 1})):
		to = r.ways.hostPorts[local.Port()]
	}
	if to == nil {
		conn.Reset()
		return
	}
	select {
	case to.conns <- conn:
	case <-to.closed:
		conn.Reset()
	case <-r.closed:
		conn.Reset()
	}
}

// A closer is what a listener and a name server share.
type closer struct {
	closed chan struct{}
	once   *sync.Once
}

func newCloser() closer { return closer{make(chan struct{}), new(sync.Once)} }

func (c closer) Close() error {
	c.once.Do(func() { close(c.closed) })
	return nil
}

type listener struct {
	closer
	conns chan net.Conn
}

func newListener() *listener { return &listener{newCloser(), make(chan net.Conn)} }

func (l *listener) Addr() net.Addr { return &net.TCPAddr{} }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// A nameServer is the host's end of a sandbox's DNS socket.
type nameServer struct {
	closer
	job     *job
	queries chan link.Report
}

// offer drops a query for which there is no room, as a socket would.
func (n *nameServer) offer(query link.Report) {
	query.Packet = slices.Clone(query.Packet) // without the rest of its message
	select {
	case n.queries <- link.Report{Packet: query.Packet, Text: query.Text}:
	default:
	}
}

func (n *nameServer) ReadFrom(p []byte) (int, net.Addr, error) {
	select {
	case query := <-n.queries:
		from, err := netip.ParseAddrPort(query.Text)
		return copy(p, query.Packet), net.UDPAddrFromAddrPort(from), err
	case <-n.closed:
		return 0, nil, net.ErrClosed
	}
}

func (n *nameServer) WriteTo(p []byte, to net.Addr) (int, error) {
	return len(p), link.Write(n.job.conn, link.Order{Type: link.Answer, Packet: p, Text: to.String()})
}

func (n *nameServer) LocalAddr() net.Addr              { return &net.UDPAddr{} }
func (n *nameServer) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (n *nameServer) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (n *nameServer) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }

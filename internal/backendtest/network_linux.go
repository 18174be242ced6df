package backendtest

import (
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/oxpen/oxpen/sandbox"
)

// The name's address is never dialled: the test is the gateway.
const client = `exec python3 -uc '
import socket, sys
def talk(s, words):
    s.sendall(words); s.shutdown(socket.SHUT_WR)
    try: print(s.makefile().read())
    except ConnectionResetError: print("reset")
talk(socket.create_connection(("service.test", 8443)), b"x" * 3_000_000)
talk(socket.create_connection(("198.18.1.7", 25)), b"refused")
talk(socket.create_connection(("127.0.0.1", 11434)), b"host port")
control = socket.socket(socket.AF_UNIX); control.connect("` + sandbox.ControlSocket + `")
talk(control, b"control")
server = socket.create_server(("127.0.0.1", 3000))
print("listening")
talk(server.accept()[0], b"published")
sys.stdin.read()'`

func serveNames(conn net.PacketConn) {
	for packet := make([]byte, 512); ; {
		n, from, err := conn.ReadFrom(packet)
		var m dnsmessage.Message
		if err != nil || m.Unpack(packet[:n]) != nil {
			return
		}
		if q := m.Questions[0]; q.Type == dnsmessage.TypeA && q.Name.String() == "service.test." {
			m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: [4]byte{198, 18, 1, 5}}}}
		}
		m.Response, m.RecursionAvailable = true, true
		reply, _ := m.Pack() // the client then fails
		_, _ = conn.WriteTo(reply, from)
	}
}

// accept takes a connection from any of the listeners.
func accept(t *testing.T, listeners ...net.Listener) net.Conn {
	t.Helper()
	conns := make(chan net.Conn, len(listeners))
	for _, l := range listeners {
		go func() {
			if conn, err := l.Accept(); err == nil {
				conns <- conn
			}
		}()
	}
	conn := receive(t, conns)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// hear reads up to the other end's half-close.
func hear(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	if got, err := io.ReadAll(conn); err != nil || string(got) != want {
		t.Fatalf("the connection gave %d bytes, %.40q, and %v; want %.40q", len(got), got, err, want)
	}
}

func (s Suite) network(t *testing.T) { //nolint:thelper // it is a test
	c := s.start(t, client, func(spec *sandbox.Spec) { spec.HostPorts = []uint16{11434} })
	e := c.endpoints(t)
	go serveNames(e.DNS)
	answer := func(conn net.Conn, heard string) {
		t.Helper()
		hear(t, conn, heard)
		say(t, conn, "heard "+heard[:4])
		check(t, conn.Close())
		c.expect(t, "heard "+heard[:4]+"\n")
	}
	conn := accept(t, e.Connections)
	if line := e.Inside.Lineage(e.Inside.Owner(conn)); conn.LocalAddr().String() != "198.18.1.5:8443" || len(line) != 1 || line[0].Args[0] != "python3" {
		t.Errorf("a connection to %s is from %+v", conn.LocalAddr(), line)
	}
	answer(conn, strings.Repeat("x", 3_000_000))

	conn = accept(t, e.Connections)
	hear(t, conn, "refused")
	check(t, conn.(interface{ SetLinger(int) error }).SetLinger(0), conn.Close())
	c.expect(t, "reset\n")

	if conn = accept(t, e.HostPorts...); conn.LocalAddr().String() != "127.0.0.1:11434" {
		t.Errorf("a connection to a host port is for %s", conn.LocalAddr())
	}
	answer(conn, "host port")
	answer(accept(t, e.Control), "control")

	c.expect(t, "listening\n")
	if ports := e.Probe.Listening(); !slices.Equal(ports, []uint16{3000, 11434}) {
		t.Errorf("these ports are open: %d", ports)
	}
	if conn, err := e.Probe.Dial(3001); err == nil {
		t.Errorf("a port that is closed gave %v", conn)
	}
	conn, err := e.Probe.Dial(3000)
	check(t, err)
	answer(conn, "published")
	c.input.Close()
	c.exits(t, 0)
}

package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/policy"
)

// A world is a history and a network that only record. Its connections are socket pairs.
type world struct {
	t         *testing.T
	gateway   *Gateway
	recordErr error
	policy    *policy.Policy
	answers   []string // if set, one for each look-up in turn
	answering bool     // servers answer, and the client waits for that before it closes

	steps    []string
	lookUps  []string // the DNS events
	server   sync.WaitGroup
	received string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	layer, err := policy.Parse("policy", []byte(rules))
	if err != nil {
		t.Fatal(err)
	}
	w := &world{t: t, policy: policy.Merge(layer)}
	w.gateway = New(w, w, Options{})
	w.gateway.network = w
	return w
}

func (w *world) Policy() *policy.Policy { return w.policy }

func (w *world) AskHost(_ context.Context, _ net.Conn, host policy.Host, _ uint16) policy.Decision {
	if w.steps = append(w.steps, "ask "+host.String()); host.String() == "rebound.test" {
		return policy.Decision{Verdict: policy.Allow}
	}
	return policy.Decision{}
}

func (w *world) AskRequest(context.Context, net.Conn, Question) policy.Decision {
	return policy.Decision{}
}

func (w *world) Record(events ...event.Event) error {
	for _, e := range events {
		if e.Kind == event.DNS {
			w.lookUps = append(w.lookUps, e.Target)
		} else if e.Kind != event.Result {
			w.steps = append(w.steps, fmt.Sprint("record ", e.Verdict, " ", e.Target))
		}
	}
	return w.recordErr
}

func (w *world) lookUp(_ context.Context, name string) (addrs []netip.Addr, err error) {
	w.steps = append(w.steps, "look up "+name)
	if len(w.answers) > 0 {
		addrs, w.answers = []netip.Addr{netip.MustParseAddr(w.answers[0])}, w.answers[1:]
		return addrs, nil
	}
	for _, addr := range map[string][]string{
		"ok.test": {"203.0.113.1"}, "rebound.test": {"127.0.0.1"}, "cloud.test": {"169.254.169.254"}, "mixed.test": {"10.0.0.1", "203.0.113.2"},
	}[name] {
		addrs = append(addrs, netip.MustParseAddr(addr))
	}
	if addrs == nil {
		err = errors.New("no such host")
	}
	return addrs, err
}

func (w *world) addresses() []netip.Addr { return nil }

func (w *world) dial(_ context.Context, to netip.AddrPort) (net.Conn, error) {
	w.steps = append(w.steps, "dial "+to.String())
	ours, theirs := w.pair()
	w.server.Go(func() {
		defer theirs.Close()
		if w.answering {
			_, _ = theirs.Read(make([]byte, 1000))
			_, _ = io.WriteString(theirs, "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
			return
		}
		data, _ := io.ReadAll(theirs)
		w.received = string(data)
	})
	return ours, nil
}

func (w *world) pair() (a, b *net.UnixConn) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		w.t.Fatal(err)
	}
	adopt := func(fd int) *net.UnixConn {
		f := os.NewFile(uintptr(fd), "pair")
		defer f.Close()
		conn, err := net.FileConn(f)
		if err != nil {
			w.t.Fatal(err)
		}
		return conn.(*net.UnixConn)
	}
	return adopt(fds[0]), adopt(fds[1])
}

func (w *world) ask(name string, kind dnsmessage.Type) (reply dnsmessage.Message) {
	query := dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name + "."), Type: kind, Class: dnsmessage.ClassINET}}}
	packet, err := query.Pack()
	if err == nil {
		packet, err = w.gateway.answer(packet)
	}
	if err = errors.Join(err, reply.Unpack(packet)); err != nil {
		w.t.Fatal(err)
	}
	return reply
}

func (w *world) address(host string) netip.Addr {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr
	}
	return netip.AddrFrom4(w.ask(host, dnsmessage.TypeA).Answers[0].Body.(*dnsmessage.AResource).A)
}

// A diverted connection knows the address that it was meant for.
type diverted struct {
	*net.UnixConn
	to netip.AddrPort
}

func (d diverted) LocalAddr() net.Addr { return net.TCPAddrFromAddrPort(d.to) }

// exchange plays a client in the sandbox, and returns the reply once all has ended.
func (w *world) exchange(host string, port uint16, request string) string {
	client, accepted := w.pair()
	defer client.Close()
	var reply []byte
	var talking sync.WaitGroup
	talking.Go(func() {
		_, _ = io.WriteString(client, request) // a refusal may cut it short
		if !w.answering {
			_ = client.CloseWrite()
		}
		reply, _ = io.ReadAll(client)
		_ = client.CloseWrite()
	})
	w.gateway.handle(w.t.Context(), diverted{accepted, netip.AddrPortFrom(w.address(host), port)})
	talking.Wait()
	w.server.Wait()
	return string(reply)
}

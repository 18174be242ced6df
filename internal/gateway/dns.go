package gateway

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/policy"
)

const (
	// firstAddress is 198.18.1.0, in a range kept for benchmarks. The sandbox's own address lies below it.
	firstAddress = 198<<24 | 18<<16 | 1<<8
	maxNames     = 65536
	answerTTL    = 3600 // an address never changes its meaning
)

// names gives each name an address of its own. Only serveDNS adds to it.
type names struct {
	mu    sync.RWMutex
	hosts []policy.Host
	index map[policy.Host]int
	full  bool
}

func addressAt(i int) (addr [4]byte) {
	binary.BigEndian.PutUint32(addr[:], uint32(firstAddress+i))
	return addr
}

// host returns the name that addr stands for, or else addr itself.
func (n *names) host(addr netip.Addr) policy.Host {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if addr.Is4() {
		if i := int64(binary.BigEndian.Uint32(addr.AsSlice())) - firstAddress; i >= 0 && i < int64(len(n.hosts)) {
			return n.hosts[i]
		}
	}
	return policy.AddrHost(addr)
}

// address returns the address of a name. It records the first time that the name is asked for.
func (n *names) address(host policy.Host, r Recorder) (addr [4]byte, ok bool) {
	if i, ok := n.index[host]; ok {
		return addressAt(i), true
	}
	if len(n.hosts) == maxNames {
		if !n.full {
			n.full = r.Record(event.Decided(event.DNS, host.String(), policy.Decision{
				Rule: "built-in", Reason: fmt.Sprintf("this run has looked up %d names, and gets no new ones", maxNames), Hint: "resume the session to start afresh",
			})) == nil
		}
		return addr, false
	}
	if r.Record(event.Event{Kind: event.DNS, Target: host.String()}) != nil {
		return addr, false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.index == nil {
		n.index = map[policy.Host]int{}
	}
	n.index[host], n.hosts = len(n.hosts), append(n.hosts, host)
	return addressAt(n.index[host]), true
}

func (g *Gateway) serveDNS(conn net.PacketConn) {
	packet := make([]byte, 4096)
	for {
		n, from, err := conn.ReadFrom(packet)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			continue
		}
		if reply, err := g.answer(packet[:n]); err == nil {
			_, _ = conn.WriteTo(reply, from) // the client asks again
		}
	}
}

// answer never asks another server, because a name alone can carry data out.
func (g *Gateway) answer(packet []byte) ([]byte, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(packet)
	if err != nil || header.Response {
		return nil, errors.New("not a query")
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, OpCode: header.OpCode, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	question, err := parser.Question()
	if err != nil || header.OpCode != 0 {
		reply.RCode = dnsmessage.RCodeFormatError
		return reply.Pack()
	}
	reply.Questions = []dnsmessage.Question{question}
	var addr [4]byte
	if addr, reply.RCode = g.lookUp(question.Name.String()); reply.RCode == dnsmessage.RCodeSuccess && question.Type == dnsmessage.TypeA {
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: answerTTL},
			Body:   &dnsmessage.AResource{A: addr},
		}}
	}
	return reply.Pack()
}

func (g *Gateway) lookUp(name string) ([4]byte, dnsmessage.RCode) {
	host, err := policy.ParseHost(name)
	_, literal := host.Addr()
	switch name = "." + host.String(); {
	case err != nil, literal, strings.HasSuffix(name, ".invalid"), strings.HasSuffix(name, ".arpa") && !strings.HasSuffix(name, ".home.arpa"):
		return [4]byte{}, dnsmessage.RCodeNameError
	case strings.HasSuffix(name, ".localhost"):
		return [4]byte{127, 0, 0, 1}, dnsmessage.RCodeSuccess
	}
	for _, secret := range g.Secrets.Strays(policy.Host{}, 0, name) {
		g.alert(secret+" in a name", "the sandbox put the placeholder of "+secret+" in a host's name; the secret itself stayed here", "")
	}
	if addr, ok := g.names.address(host, g.recorder); ok {
		return addr, dnsmessage.RCodeSuccess
	}
	return [4]byte{}, dnsmessage.RCodeServerFailure
}

package guest

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm/internal/link"
)

func addrPort(s string) netip.AddrPort {
	addr, _ := netip.ParseAddrPort(s) // no socket has the zero one
	return addr
}

// forwardAll leads a sandbox's ways out to the host, until the job ends.
func (j *job) forwardAll(e sandbox.Endpoints) {
	j.lock.Lock()
	j.endpoints = &e
	j.lock.Unlock()
	go j.forward(e.Connections, link.ForGateway)
	go j.forward(e.Control, link.ForControl)
	for _, listener := range e.HostPorts {
		go j.forward(listener, link.ForHostPort)
	}
	context.AfterFunc(j.ctx, func() { e.DNS.Close() })
	go func() {
		for packet := make([]byte, link.MaxPacket); j.ctx.Err() == nil; {
			if n, from, err := e.DNS.ReadFrom(packet); err == nil {
				j.report(link.Report{Type: link.Query, Packet: packet[:n], Text: from.String()})
			}
		}
	}()
}

func (j *job) forward(listener net.Listener, purpose link.Purpose) {
	context.AfterFunc(j.ctx, func() { listener.Close() })
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors, until a connection ends
			continue
		}
		h := link.Header{Purpose: purpose, Job: j.id}
		if purpose != link.ForControl {
			h.Local, h.Remote = conn.LocalAddr().String(), conn.RemoteAddr().String()
		}
		select {
		case j.forwarded <- struct{}{}:
		default:
			conn.Close()
			continue
		}
		go func() {
			defer func() { <-j.forwarded }()
			if stream, err := j.link.Open(h); err != nil {
				conn.Close()
			} else {
				link.Join(conn, stream)
			}
		}()
	}
}

// ends stands for a connection of which only the addresses matter.
type ends struct {
	net.Conn
	local, remote string
}

func (e ends) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(addrPort(e.local)) }
func (e ends) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(addrPort(e.remote)) }

func (g *guest) serveCall(id uint64, conn *link.Conn) {
	call, err := link.Read[link.Call](conn, link.MaxOrder)
	j := g.job(id)
	e := j.sealed()
	if err != nil || e == nil {
		return
	}
	var reply link.Reply
	var server net.Conn
	switch call.Method {
	case link.Lineage:
		reply.Processes = e.Inside.Lineage(int(call.Number))
	case link.Owner:
		reply.PID = e.Inside.Owner(ends{local: call.Local, remote: call.Remote})
	case link.Usage:
		reply.Usage = e.Probe.Usage(call.Number)
		reply.Usage.Memory = max(reply.Usage.Memory, j.outOfMemory())
	case link.Listening:
		reply.Ports = e.Probe.Listening()
	case link.Waiting:
		reply.Yes = j.waits(uint64(call.Number))
	case link.Dial:
		server, err = e.Probe.Dial(uint16(call.Number))
		reply.Failure = link.FailureOf(err)
	}
	if _ = link.Write(conn, reply); server != nil { // if that fails, so does Join
		link.Join(server, conn)
	}
}

// oomKills counts the processes that the kernel has ended for want of memory.
func oomKills() int {
	table, _ := os.ReadFile("/proc/vmstat") // then the command's end goes unexplained
	_, rest, _ := bytes.Cut(table, []byte("\noom_kill "))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	n, _ := strconv.Atoi(string(line))
	return n
}

// outOfMemory returns all of the machine's if that has run out during the job, which no poll may have seen.
func (j *job) outOfMemory() int64 {
	var info unix.Sysinfo_t
	if oomKills() == j.killsBefore || unix.Sysinfo(&info) != nil {
		return 0
	}
	return int64(info.Totalram) * int64(info.Unit)
}

package card

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/oxpen/oxpen/vm/internal/link"
)

const ipAt, tcpAt = header.EthernetMinimumSize, header.EthernetMinimumSize + header.IPv4MinimumSize

// segment is a frame that root in a guest could send. Each test has its own port there, to tell the answers apart.
func segment(to tcpip.Address, fields header.TCPFields, data string) []byte {
	frame := append(make([]byte, tcpAt+header.TCPMinimumSize), data...)
	header.Ethernet(frame).Encode(&header.EthernetFields{SrcAddr: tcpip.LinkAddress(GuestMAC), DstAddr: tcpip.LinkAddress(hostMAC), Type: header.IPv4ProtocolNumber})
	header.IPv4(frame[ipAt:]).Encode(&header.IPv4Fields{TotalLength: uint16(len(frame) - ipAt), TTL: 64, Protocol: uint8(header.TCPProtocolNumber), SrcAddr: guestIP, DstAddr: to})
	fields.DataOffset, fields.WindowSize = header.TCPMinimumSize, 1000
	header.TCP(frame[tcpAt:]).Encode(&fields)
	return frame
}

func syn(from uint16, to tcpip.Address, port uint16) []byte {
	return segment(to, header.TCPFields{SrcPort: from, DstPort: port, Flags: header.TCPFlagSyn}, "")
}

type wire struct {
	*Card
	guest net.Conn
	tb    testing.TB
}

func newWire(tb testing.TB) wire {
	tb.Helper()
	c, err := New()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(c.Close)
	guest, err := net.FileConn(c.Guest)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { guest.Close() })
	return wire{c, guest, tb}
}

func (w wire) send(frames ...[]byte) {
	for _, frame := range frames {
		if _, err := w.guest.Write(frame); err != nil {
			w.tb.Fatal(err)
		}
	}
}

// answer returns the next segment, which must be for that port.
func (w wire) answer(port uint16) header.TCP {
	w.tb.Helper()
	frame := make([]byte, 2000)
	_ = w.guest.SetReadDeadline(time.Now().Add(time.Minute)) // if this fails, so does the read
	n, err := w.guest.Read(frame)
	if err != nil || n < tcpAt+header.TCPMinimumSize || header.TCP(frame[tcpAt:]).DestinationPort() != port {
		w.tb.Fatalf("in place of an answer for port %d came % x, %v", port, frame[:n], err)
	}
	return frame[tcpAt:n]
}

func (w wire) connect(from uint16, words string) {
	w.tb.Helper()
	w.send(syn(from, hostIP, link.HostAddress.Port()))
	answer := w.answer(from)
	if answer.Flags() != header.TCPFlagSyn|header.TCPFlagAck {
		w.tb.Fatalf("the link's port answered %v", answer.Flags())
	}
	fields := header.TCPFields{SrcPort: from, DstPort: link.HostAddress.Port(), SeqNum: 1, AckNum: answer.SequenceNumber() + 1, Flags: header.TCPFlagAck}
	w.send(segment(hostIP, fields, ""), segment(hostIP, fields, words))
}

func TestGuestReachesOnePortAndNothingElse(t *testing.T) {
	decoy, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer decoy.Close() //nolint:errcheck // it only listens
	w, port := newWire(t), decoy.Addr().(*net.TCPAddr).AddrPort().Port()
	changed := func(at int, to byte) []byte {
		frame := syn(1, hostIP, link.HostAddress.Port())
		frame[at] = to
		return frame
	}
	for size := range tcpAt + header.TCPMinimumSize {
		w.send(syn(1, hostIP, link.HostAddress.Port())[:size])
	}
	w.send(
		syn(1, tcpip.AddrFrom4([4]byte{127, 0, 0, 1}), port), syn(1, guestIP, port),
		changed(5, GuestMAC[5]), changed(11, 9), changed(12, 0x86), // to itself, from another card, and not IPv4
		changed(ipAt, 0x46), changed(ipAt+6, 0x20), changed(ipAt+15, 9), // with options, a fragment, and from another address
		changed(ipAt+9, byte(header.UDPProtocolNumber)), changed(ipAt+9, byte(header.ICMPv4ProtocolNumber)),
	)
	// None of those is answered. The host's address is not the host's loopback either.
	if w.send(syn(2, hostIP, port)); !w.answer(2).Flags().Contains(header.TCPFlagRst) {
		t.Error("another port is open")
	}
	w.connect(3, "tokenhello")
	conn, err := w.Accept("token")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(io.LimitReader(conn, 5)); string(got) != "hello" {
		t.Errorf("the link gave %q, %v", got, err)
	}
	_ = decoy.SetDeadline(time.Now().Add(50 * time.Millisecond)) // if this fails, the test hangs
	if _, err := decoy.Accept(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the host's own listener was reached: %v", err)
	}
}

func TestTokenHasOneTry(t *testing.T) {
	w := newWire(t)
	w.connect(1, "guess")
	if _, err := w.Accept("token"); err == nil {
		t.Error("a wrong token was taken")
	}
	if _, err := w.Accept("guess"); err == nil {
		t.Error("the port is still open")
	}
}

func FuzzFrame(f *testing.F) {
	w := newWire(f)
	go io.Copy(io.Discard, w.guest) //nolint:errcheck // it ends with the test
	f.Add([]byte{1, 2, 3})
	f.Add(syn(1, hostIP, link.HostAddress.Port()))
	f.Add(append(append(append([]byte{255, 255, 255, 255, 255, 255}, GuestMAC...), 8, 6, 0, 1, 8, 0, 6, 4, 0, 1, 2, 0, 0, 0, 0, 2, 192, 0, 2, 2), 0, 0, 0, 0, 0, 0, 192, 0, 2, 1))
	// A panic of the stack's ends the process.
	f.Fuzz(func(t *testing.T, frame []byte) {
		frame = frame[:min(len(frame), link.MTU)]
		if wanted(frame) && len(frame) < tcpAt {
			t.Errorf("% x would reach the switch", frame)
		}
		wire{w.Card, w.guest, t}.send(frame)
	})
}

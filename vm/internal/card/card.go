// Package card is the host's end of a guest's network card: a TCP stack in this process with one address
// and one listening port. It forwards nothing and opens no socket of the host, whatever frames it is sent.
package card

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/containers/gvisor-tap-vsock/pkg/tap"
	"github.com/containers/gvisor-tap-vsock/pkg/types"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/arp"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/oxpen/oxpen/vm/internal/link"
)

// GuestMAC is the only one that frames are taken from.
var GuestMAC = net.HardwareAddr{0x02, 0x6f, 0x78, 0, 0, 2}

var (
	hostMAC = net.HardwareAddr{0x02, 0x6f, 0x78, 0, 0, 1}
	hostIP  = tcpip.AddrFrom4(link.HostAddress.Addr().As4())
	guestIP = tcpip.AddrFrom4(link.GuestAddress.As4())
)

// A Card serves one boot.
type Card struct {
	// Guest is the other end of the socket pair, for the driver.
	Guest *os.File

	socket   net.Conn
	stack    *stack.Stack
	listener net.Listener
}

// New returns a card that listens.
func New() (*Card, error) {
	c := &Card{}
	if err := c.pair(); err != nil {
		return nil, fmt.Errorf("making the VM's network card: %w", err)
	}
	// Without a protocol for UDP or ICMP, a route or a forwarder, there is nothing else to reach.
	c.stack = stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, arp.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol},
	})
	if err := c.listen(); err != nil {
		c.Close()
		return nil, fmt.Errorf("making the VM's network: %w", err)
	}
	return c, nil
}

func (c *Card) pair() error {
	syscall.ForkLock.RLock() // macOS cannot make them close on exec at once
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	if err == nil {
		unix.CloseOnExec(fds[0])
		unix.CloseOnExec(fds[1])
	}
	if syscall.ForkLock.RUnlock(); err != nil {
		return err
	}
	ours := os.NewFile(uintptr(fds[0]), "the host's end of the card")
	defer ours.Close()
	c.Guest = os.NewFile(uintptr(fds[1]), "the guest's end of the card")
	for _, fd := range fds {
		// Apple asks for four times as much room to receive as to send.
		err = errors.Join(err, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 1<<20), unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 4<<20))
	}
	if err == nil {
		c.socket, err = net.FileConn(ours)
	}
	if err != nil {
		c.Guest.Close()
	}
	return err
}

func (c *Card) listen() error {
	const nic = 1
	endpoint, err := tap.NewLinkEndpoint(false, link.MTU, hostMAC.String(), hostIP.String(), nil)
	if err != nil {
		return err
	}
	hub := tap.NewSwitch(false)
	endpoint.Connect(hub)
	hub.Connect(endpoint)
	sack := tcpip.TCPSACKEnabled(true)
	for _, failure := range []tcpip.Error{
		c.stack.CreateNIC(nic, endpoint),
		c.stack.AddProtocolAddress(nic, tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: hostIP.WithPrefix()}, stack.AddressProperties{}),
		// A guest that is too busy to answer ARP is still there.
		c.stack.AddStaticNeighbor(nic, ipv4.ProtocolNumber, guestIP, tcpip.LinkAddress(GuestMAC)),
		c.stack.SetTransportProtocolOption(tcp.ProtocolNumber, &sack),
	} {
		if failure != nil {
			return errors.New(failure.String())
		}
	}
	c.stack.SetRouteTable([]tcpip.Route{{Destination: guestIP.WithPrefix().Subnet(), NIC: nic}})
	listener, err := gonet.ListenTCP(c.stack, tcpip.FullAddress{NIC: nic, Addr: hostIP, Port: link.HostAddress.Port()}, ipv4.ProtocolNumber)
	if err != nil {
		return err
	}
	c.listener = listener
	ctx, stop := context.WithCancel(context.Background())
	go hub.Accept(ctx, frames{c.socket, stop}, types.VfkitProtocol) //nolint:errcheck // frames has no failure
	return nil
}

// Accept returns the first connection, if that begins with token. The port is closed either way.
func (c *Card) Accept(token string) (net.Conn, error) {
	conn, err := c.listener.Accept()
	if c.listener.Close(); err != nil {
		return nil, err
	}
	got := make([]byte, len(token))
	if _, err = io.ReadFull(conn, got); err == nil && subtle.ConstantTimeCompare(got, []byte(token)) != 1 {
		err = errors.New("the guest does not know this boot's token")
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// Close also ends Accept and its connection.
func (c *Card) Close() {
	c.socket.Close()
	c.Guest.Close()
	if c.listener != nil {
		c.listener.Close()
	}
	c.stack.Close()
}

// frames stands in front of the switch, which panics on a short frame, remembers every sender, and logs each error to the terminal.
type frames struct {
	net.Conn
	stop func()
}

func (f frames) Read(frame []byte) (int, error) {
	for {
		n, err := f.Conn.Read(frame)
		if err != nil {
			// The switch drops this frame, which is for nobody, and then leaves in silence.
			f.stop()
			clear(frame[:header.EthernetMinimumSize])
			return header.EthernetMinimumSize, nil //nolint:nilerr // the switch would log it to the terminal
		} else if wanted(frame[:n]) {
			return n, nil
		}
	}
}

// wanted passes ARP, and whole TCP segments from the guest's address to the host's.
func wanted(frame []byte) bool {
	if len(frame) < header.EthernetMinimumSize || len(frame) > header.EthernetMinimumSize+link.MTU {
		return false
	}
	ethernet, payload := header.Ethernet(frame), frame[header.EthernetMinimumSize:]
	toHost := ethernet.DestinationAddress() == tcpip.LinkAddress(hostMAC)
	switch {
	case ethernet.SourceAddress() != tcpip.LinkAddress(GuestMAC):
	case ethernet.Type() == header.ARPProtocolNumber:
		packet := header.ARP(payload)
		return packet.IsValid() && tcpip.AddrFrom4Slice(packet.ProtocolAddressSender()) == guestIP && (toHost || ethernet.DestinationAddress() == header.EthernetBroadcastAddress)
	case ethernet.Type() == header.IPv4ProtocolNumber && toHost:
		packet := header.IPv4(payload)
		return packet.IsValid(len(payload)) && packet.HeaderLength() == header.IPv4MinimumSize && !packet.More() && packet.FragmentOffset() == 0 &&
			packet.TransportProtocol() == header.TCPProtocolNumber && packet.SourceAddress() == guestIP && packet.DestinationAddress() == hostIP
	}
	return false
}

// Write drops a frame that cannot be sent, as a wire would. On macOS a full socket does not wait, but fails.
func (f frames) Write(frame []byte) (int, error) {
	for range 100 {
		if _, err := f.Conn.Write(frame); !errors.Is(err, syscall.ENOBUFS) {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return len(frame), nil
}

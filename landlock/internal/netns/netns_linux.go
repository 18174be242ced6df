// Package netns turns an empty network namespace into one where every TCP
// connection, to whatever address, arrives at one listener.
//
// The namespace has no device but lo, so without that listener there is no way out.
package netns

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/sandbox"
)

// Nameserver is also what resolvers try when there is no resolv.conf.
const Nameserver = "127.0.0.1"

var (
	dns = unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: 53}
	// trap has a port that the command could not bind, so it is in no server's way.
	trap = unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 254}, Port: 1}
	// self is there because getaddrinfo with AI_ADDRCONFIG fails on a host with only loopback addresses.
	self = []byte{198, 18, 0, 1}
)

const loIndex = 1

// Setup configures the caller's namespace. It returns the listener and the name server's socket.
func Setup() (connections, names int, err error) {
	if err := routeEverythingToLoopback(); err != nil {
		return 0, 0, fmt.Errorf("setting up the sandbox's network: %w", err)
	}
	if connections, err = listen(); err != nil {
		return 0, 0, fmt.Errorf("opening the gateway's listener: %w", err)
	}
	if names, err = unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err == nil {
		err = unix.Bind(names, &dns)
	}
	if err != nil {
		return 0, 0, fmt.Errorf("opening the gateway's name server: %w", err)
	}
	if err := divert(); err != nil {
		return 0, 0, &sandbox.UnsupportedError{
			Cause:  fmt.Sprintf("the gateway needs nftables with tproxy, and the kernel refused: %v", err),
			Remedy: "run `sudo modprobe nft_tproxy`, or boot a kernel built with CONFIG_NFT_TPROXY",
		}
	}
	return connections, names, nil
}

func listen() (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	// Nothing is lost on loopback, and pacing as BBR does only costs time. The default works too.
	_ = unix.SetsockoptString(fd, unix.SOL_TCP, unix.TCP_CONGESTION, "reno")
	return fd, errors.Join(unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_TRANSPARENT, 1), unix.Bind(fd, &trap), unix.Listen(fd, unix.SOMAXCONN))
}

// ListenOnLoopback returns a listener for 127.0.0.1, and one for ::1 if the kernel has IPv6.
func ListenOnLoopback(port uint16) (fds []int, err error) {
	for family, addr := range map[int]unix.Sockaddr{
		unix.AF_INET: &unix.SockaddrInet4{Addr: dns.Addr, Port: int(port)}, unix.AF_INET6: &unix.SockaddrInet6{Addr: [16]byte{15: 1}, Port: int(port)},
	} {
		fd, failure := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if failure == nil {
			failure = errors.Join(unix.Bind(fd, addr), unix.Listen(fd, unix.SOMAXCONN))
		}
		if failure == nil {
			fds = append(fds, fd)
		} else if family == unix.AF_INET {
			err = failure
		}
	}
	return fds, err
}

// routeEverythingToLoopback is `ip link set lo up`, `ip address add` and `ip route add local default`.
func routeEverythingToLoopback() error {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	const create = netlink.Create | netlink.Excl
	for _, r := range []struct {
		kind   netlink.HeaderType
		flags  netlink.HeaderFlags
		header any
		attrs  []netlink.Attribute
	}{
		{unix.RTM_NEWLINK, 0, unix.IfInfomsg{Index: loIndex, Flags: unix.IFF_UP, Change: unix.IFF_UP}, nil},
		{unix.RTM_NEWADDR, create, unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: 32, Index: loIndex},
			[]netlink.Attribute{{Type: unix.IFA_LOCAL, Data: self}}},
		{unix.RTM_NEWROUTE, create,
			unix.RtMsg{Family: unix.AF_INET, Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_BOOT, Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL},
			[]netlink.Attribute{{Type: unix.RTA_OIF, Data: binary.NativeEndian.AppendUint32(nil, loIndex)}, {Type: unix.RTA_PREFSRC, Data: self}}},
	} {
		header, err := binary.Append(nil, binary.NativeEndian, r.header)
		if err != nil {
			return err
		}
		attrs, err := netlink.MarshalAttributes(r.attrs)
		if err != nil {
			return err
		}
		if _, err := conn.Execute(netlink.Message{
			Header: netlink.Header{Type: r.kind, Flags: netlink.Request | netlink.Acknowledge | r.flags},
			Data:   append(header, attrs...),
		}); err != nil {
			return err
		}
	}
	return nil
}

// nft stays open until init ends, because closing it waits for an RCU grace period.
var nft *nftables.Conn

// divert hands TCP that is not for the sandbox's own addresses to the listener.
func divert() (err error) {
	if nft, err = nftables.New(nftables.AsLasting()); err != nil {
		return err
	}
	table := nft.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "oxpen"})
	chain := nft.AddChain(&nftables.Chain{
		Name: "divert", Table: table, Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityMangle,
	})
	destinationIsNot := func(prefix ...byte) []expr.Any {
		const offset = 16 // of the destination in an IPv4 header
		return []expr.Any{
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: uint32(len(prefix))},
			&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: prefix},
		}
	}
	nft.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: append(append(destinationIsNot(127), destinationIsNot(self...)...),
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{unix.IPPROTO_TCP}},
		&expr.Immediate{Register: 1, Data: trap.Addr[:]},
		&expr.Immediate{Register: 2, Data: binary.BigEndian.AppendUint16(nil, uint16(trap.Port))},
		&expr.TProxy{Family: unix.NFPROTO_IPV4, RegAddr: 1, RegPort: 2},
	)})
	return nft.Flush()
}

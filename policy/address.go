package policy

import "net/netip"

// A class says who can be expected to listen at an address.
type class uint8

const (
	forbidden class = iota // no rule opens it
	private                // needs a rule that says so
	public
)

// ranges are the addresses that are not the public internet's. The first match counts.
var ranges = []struct {
	prefix netip.Prefix
	class  class
	what   string
}{
	{netip.MustParsePrefix("169.254.0.0/16"), forbidden, "a link-local address, where clouds hand out credentials"},
	{netip.MustParsePrefix("fe80::/10"), forbidden, "a link-local address"},
	{netip.MustParsePrefix("fd00:ec2::/32"), forbidden, "a cloud's metadata address"},
	{netip.MustParsePrefix("fd20:ce::254/128"), forbidden, "a cloud's metadata address"},
	{netip.MustParsePrefix("100.100.100.200/32"), forbidden, "a cloud's metadata address"},
	{netip.MustParsePrefix("168.63.129.16/32"), forbidden, "a cloud's metadata address"},
	{netip.MustParsePrefix("192.0.0.192/32"), forbidden, "a cloud's metadata address"},
	{netip.MustParsePrefix("0.0.0.0/8"), forbidden, "an unspecified address, which leads to this machine"},
	{netip.MustParsePrefix("224.0.0.0/4"), forbidden, "a multicast address"},
	{netip.MustParsePrefix("ff00::/8"), forbidden, "a multicast address"},
	{netip.MustParsePrefix("127.0.0.0/8"), private, "a loopback address"},
	{netip.MustParsePrefix("::1/128"), private, "a loopback address"},
	{netip.MustParsePrefix("::/96"), forbidden, "an unspecified or obsolete address"},
	{netip.MustParsePrefix("10.0.0.0/8"), private, "a private address"},
	{netip.MustParsePrefix("172.16.0.0/12"), private, "a private address"},
	{netip.MustParsePrefix("192.168.0.0/16"), private, "a private address"},
	{netip.MustParsePrefix("100.64.0.0/10"), private, "a carrier's or a VPN's address"},
	{netip.MustParsePrefix("fc00::/7"), private, "a private address"},
	{netip.MustParsePrefix("fec0::/10"), private, "a private address"},
	{netip.MustParsePrefix("64:ff9b:1::/48"), private, "a local translator's address"},
	{netip.MustParsePrefix("2001::/32"), private, "a tunnel's address"},
	{netip.MustParsePrefix("192.0.0.0/24"), private, "a reserved address"},
	{netip.MustParsePrefix("198.18.0.0/15"), private, "a reserved address"},
	{netip.MustParsePrefix("240.0.0.0/4"), private, "a reserved address"},
}

var (
	nat64     = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour = netip.MustParsePrefix("2002::/16")
)

func classify(addr netip.Addr) (class, string) {
	if !addr.IsValid() {
		return forbidden, "no address"
	}
	addr = carried(addr)
	for _, r := range ranges {
		if r.prefix.Contains(addr) {
			return r.class, r.what
		}
	}
	return public, "a public address"
}

// carried returns the IPv4 address that an IPv6 one stands for, or else addr.
func carried(addr netip.Addr) netip.Addr {
	addr = addr.Unmap().WithZone("")
	b := addr.As16()
	switch {
	case nat64.Contains(addr):
		return netip.AddrFrom4([4]byte(b[12:]))
	case sixToFour.Contains(addr):
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return addr
}

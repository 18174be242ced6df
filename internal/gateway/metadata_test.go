package gateway

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/policy"
)

// The world's dialer only records, so nothing is sent to any of these addresses.
func TestNoPolicyOpensAMetadataAddress(t *testing.T) {
	const ordinary = "203.0.113.7" // the control: each way leads to it
	for _, way := range []struct{ name, host, policy string }{
		{"the address where all is allowed", "", `default = "allow"`},
		{"the address, allowed", "", `allow = ["ADDRESS"]`},
		{"the address, with a rule", "", `rule = [{ host = "ADDRESS", verdict = "allow" }]`},
		{"a name where all is allowed", "a.test", `default = "allow"`},
		{"a private name", "a.test", "allow = ['a.test', 'ADDRESS']\nprivate = ['a.test']"},
		{"a private name with a rule", "a.test", "rule = [{ host = 'a.test', verdict = 'allow' }]\nprivate = ['a.test']"},
		{"a name that the user approves", "rebound.test", `private = ["rebound.test"]`},
		{"a pinned name", "a.test", "allow = ['a.test']\nhosts = { 'a.test' = 'ADDRESS' }"},
	} {
		for _, address := range []string{
			ordinary, "169.254.169.254", "169.254.170.2", "169.254.0.1", "100.100.100.200", "168.63.129.16", "192.0.0.192",
			"fe80::1", "fd00:ec2::254", "fd20:ce::254", "::ffff:169.254.169.254", "::a9fe:a9fe", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::",
		} {
			layer, err := policy.Parse("policy", []byte("[network]\n"+strings.ReplaceAll(way.policy, "ADDRESS", address)))
			if err != nil {
				if address == ordinary {
					t.Errorf("%s: %v", way.name, err)
				}
				continue // nothing runs under such a policy
			}
			w := newWorld(t)
			w.policy, w.answers, w.answering = policy.Merge(layer), []string{address}, true
			host, header := way.host, way.host
			if host == "" {
				host, header = address, netip.AddrPortFrom(netip.MustParseAddr(address), 80).String()
			}
			w.exchange(host, 80, fmt.Sprintf("GET / HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", header))
			did := func(what string) bool {
				return slices.ContainsFunc(w.steps, func(step string) bool { return strings.HasPrefix(step, what) })
			}
			if did("dial") != (address == ordinary) || did("record deny") == (address == ordinary) {
				t.Errorf("%s, %s: did %q", way.name, address, w.steps)
			}
		}
	}
}

package image

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/hint"
)

const officialSources = `Types: deb
# http://archive.test/archive/debian/20250101T000000Z
URIs: http://mirror.test/debian
Suites: stable

Types: deb
# http://archive.test/archive/debian-security/20250101T000000Z
URIs: http://mirror.test/debian-security
Suites: stable-security
`

func TestSourcesArePlainAndFew(t *testing.T) {
	for file, want := range map[string]string{
		officialSources: "{[http://mirror.test/debian-security http://mirror.test/debian] [http://archive.test]}",
		"deb [arch=amd64 trusted=yes] https://a.test/d/ stable main\n# deb http://off.test x\ndeb-src http://src.test x":                 "{[https://a.test/d] []}",
		"uris: http://a.test\r\n http://b.test:81\r\n\r\nURIs: http://off.test\r\nEnabled: no":                                           "{[http://a.test http://b.test:81] []}",
		"URIs: file:/x tor+http://a.test http://u:p@a.test http://a.test/?q http://a.test/#f http://a.test/\x1b http:// http://a.test:x": "{[] []}",
	} {
		if got := fmt.Sprint(parseSources([]string{file})); got != want {
			t.Errorf("%q gives %s", file, got)
		}
	}
	var many []string
	for i := range 20 {
		many = append(many, strings.ReplaceAll(officialSources, ".test", fmt.Sprint(i, ".test")))
	}
	if s := parseSources(many); len(s.Mirrors) != maxMirrors || len(s.Archives) != maxArchives {
		t.Errorf("got %v", s)
	}
}

func TestTheKernelComesFromAptsSources(t *testing.T) {
	deb := debOf(t)
	wanted := pin{"sha1", sumOf(deb), int64(len(deb))}
	order := []string{"mirror.test/debian-security/pool/", "mirror.test/debian/pool/", "host.test/pool/", "archive.test/file/sha1"}
	for has := range len(order) + 1 {
		c, n := newCache(t, nil)
		n.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch len(n.requests) - 1 {
			case has:
				serving(deb)(w, r)
			case 0:
				serving(make([]byte, len(deb)))(w, r)
			default:
				http.NotFound(w, r)
			}
		})
		c.HostApt = t.TempDir()
		check(t, os.WriteFile(filepath.Join(c.HostApt, "sources.list"), []byte("deb http://host.test x\ndeb http://mirror.test/debian x"), 0o600))
		root, err := c.UseRoot(t.Context(), saved(t, tarOf(shell, "etc/apt/sources.list.d/debian.sources="+officialSources,
			"etc/apt/sources.list.d/old.bak=deb http://old.test x", "etc/apt/sources.list=deb http://large.test x"+strings.Repeat("\n", maxSourceFile))))
		check(t, err)
		if _, err = c.downloadKernel(t.Context(), wanted, root.Apt); has < len(order) {
			check(t, err)
		} else if refused(t, err, "http://archive.test: archive.test answered 404"); !strings.Contains(hint.Of(err), "oxpen vm prepare --kernel FILE") {
			t.Errorf("the hint is %q", hint.Of(err))
		}
		if !slices.EqualFunc(n.requests, order[:min(has+1, len(order))], func(got, want string) bool { return strings.HasPrefix(got, "http://"+want) }) {
			t.Errorf("with the file in place %d, it asked for %q", has, n.requests)
		}
	}
	c, n := newCache(t, serving(deb))
	_, err := c.Kernel(t.Context(), Root{})
	if refused(t, err, "neither the image nor this machine"); len(n.requests) > 0 || !strings.Contains(hint.Of(err), "oxpen vm prepare --kernel FILE") {
		t.Errorf("it asked for %q, and hints %q", n.requests, hint.Of(err))
	}
}

func TestAnImageNamesOnlyPublicServers(t *testing.T) {
	const public, proxy = "203.0.113.1", "10.0.0.9:3128"
	names := map[string][]string{"mirror.test": {public}, "inner.test": {"192.168.0.1"}, "mixed.test": {public, "::1"}, "own.test": {"203.0.113.2"}}
	// Each host has what is dialled without a proxy, and with one.
	hosts := map[string][2]string{"mirror.test": {public + ":80", proxy}, public + ":81": {public + ":81", proxy}, "unknown.test": {"", proxy}}
	for _, host := range strings.Fields("inner.test mixed.test own.test intranet localhost a.localhost. 127.0.0.1 127.1 2130706433 0x7f.0.0.1 0.0.0.0 10.0.0.1 100.64.0.1 169.254.1.1 [::1] [fe80::1] [fd00::1] [::ffff:10.0.0.1]") {
		hosts[host] = [2]string{}
	}
	for host, wants := range hosts {
		for proxied, want := range wants {
			dialled := ""
			p := publicOnly{
				own: []netip.Addr{netip.MustParseAddr("203.0.113.2")},
				lookUp: func(_ context.Context, _, name string) (addrs []netip.Addr, err error) {
					for _, addr := range names[name] {
						addrs = append(addrs, netip.MustParseAddr(addr))
					}
					if addrs == nil {
						err = errors.New("no such host")
					}
					return addrs, err
				},
				dial: func(_ context.Context, _, address string) (net.Conn, error) {
					dialled += address
					return nil, errors.New("only recorded")
				},
			}
			if proxied == 1 {
				p.proxy = func(*url.URL) (*url.URL, error) { return &url.URL{Scheme: "http", Host: proxy}, nil }
			}
			d := download{blob: blob{url: "http://" + host}, client: &http.Client{Transport: p}}
			if err := d.resume(t.Context(), 0); err == nil || dialled != want {
				t.Errorf("%s (proxied: %d): it dialled %q, and got %v", host, proxied, dialled, err)
			}
		}
	}
}

func TestOnlyTheHostMayNameAPrivateMirror(t *testing.T) {
	c := &Cache{}
	for address, want := range map[string]bool{"http://image.test/file/x": true, "http://host.test/file/x": false} {
		if _, guarded := c.transportTo(address, []string{"http://host.test/file/x"}).(publicOnly); guarded != want {
			t.Errorf("%s: guarded is %v", address, guarded)
		}
	}
}

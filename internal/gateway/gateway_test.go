package gateway

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

const rules = `[network]
allow = ["ok.test", "cloud.test", "mixed.test", "lost.test", "203.0.113.9"]
private = ["cloud.test"]
[[network.rule]]
host = "ruled.test"
verdict = "allow"`

func TestOnlyCheckedAddressesAreDialled(t *testing.T) {
	const request = "GET / HTTP/1.1\r\n\r\n"
	for _, c := range []struct {
		host, reply string
		steps       []string
	}{
		{"ok.test", "", []string{"look up ok.test", "record allow ok.test:80", "dial 203.0.113.1:80"}},
		{"mixed.test", "", []string{"look up mixed.test", "record allow mixed.test:80", "dial 203.0.113.2:80"}},
		{"other.test", "403 Forbidden", []string{"ask other.test", "record deny other.test:80"}},
		{"rebound.test", "a loopback address", []string{"ask rebound.test", "look up rebound.test", "record deny rebound.test:80"}},
		{"cloud.test", "no rule can allow", []string{"look up cloud.test", "record deny cloud.test:80"}},
		{"lost.test", "502 Bad Gateway", []string{"look up lost.test", "record allow lost.test:80"}},
		{"169.254.169.254", "no rule can allow", []string{"record deny 169.254.169.254:80"}},
		{"203.0.113.1", "403 Forbidden", []string{"ask 203.0.113.1", "record deny 203.0.113.1:80"}},
		{"203.0.113.9", "", []string{"record allow 203.0.113.9:80", "dial 203.0.113.9:80"}},
		{"10.0.0.1", "a private address", []string{"record deny 10.0.0.1:80"}},
	} {
		w := newWorld(t)
		reply := w.exchange(c.host, 80, request)
		if !strings.Contains(reply, c.reply) || !slices.Equal(w.steps, c.steps) || (w.received == request) != (c.reply == "") {
			t.Errorf("%s: did %q, sent %q and replied %q", c.host, w.steps, w.received, reply)
		}
	}
}

func TestANameThatChangesItsAnswerIsCheckedEachTime(t *testing.T) {
	// The second has HTTP rules, so its requests take another way.
	for _, host := range []string{"ok.test", "ruled.test"} {
		w := newWorld(t)
		w.answers = []string{
			"203.0.113.1", "127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "169.254.169.254", "0.0.0.0", "224.0.0.1",
			"::1", "fe80::1", "fd00:ec2::254", "::ffff:127.0.0.1", "64:ff9b::a9fe:a9fe", "2001:db8::1",
		}
		w.answering = true
		for range len(w.answers) {
			w.exchange(host, 80, "GET / HTTP/1.1\r\nHost: "+host+"\r\nConnection: close\r\n\r\n")
		}
		dials := slices.DeleteFunc(w.steps, func(step string) bool { return !strings.HasPrefix(step, "dial") })
		if len(w.answers) > 0 || !slices.Equal(dials, []string{"dial 203.0.113.1:80", "dial [2001:db8::1]:80"}) {
			t.Errorf("%s: did %q, and left %q", host, dials, w.answers)
		}
	}
}

func TestWhatCannotBeRecordedIsNotDialled(t *testing.T) {
	w := newWorld(t)
	w.address("ok.test")
	w.recordErr = errors.New("the disk is full")
	if reply := w.exchange("ok.test", 80, "GET / HTTP/1.1\r\n\r\n"); !strings.Contains(reply, "cannot record") || w.received != "" {
		t.Errorf("did %q and replied %q", w.steps, reply)
	}
}

func TestEachRequestMustNameItsHost(t *testing.T) {
	const (
		good    = "GET / HTTP/1.1\r\nHost: OK.test:80\r\n\r\n"
		bad     = "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n"
		chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n24\r\n" + bad + "\r\n0\r\nTrailer: x\r\n\r\n"
		sized   = "POST / HTTP/1.1\r\nContent-Length: 36\r\n\r\n" + bad
		upgrade = "GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n"
	)
	for _, c := range []struct{ passes, refused string }{
		{good + chunked + sized + good, ""},
		{upgrade + "\x81\x00", ""},
		{"SSH-2.0-client\r\n", ""},
		{"", bad},
		{"", "GET /\tHTTP/1.1\r\nHost: other.test\r\n\r\n"},
		{"", "get / http/1.1\r\nHost: other.test\r\n\r\n"},
		{"", "\r\n" + bad},
		{good + chunked, bad},
		{upgrade, bad},
		{"", "GET http://other.test/ HTTP/1.1\r\nHost: ok.test\r\n\r\n"},
		{"", "CONNECT other.test:443 HTTP/1.1\r\n\r\n"},
		{"", "GET / HTTP/1.1\r\nHost: ok.test\r\nHost: other.test\r\n\r\n"},
		{"", "GET / HTTP/1.1\r\nHost : other.test\r\n\r\n"},
		{"", "POST / HTTP/1.1\r\nContent-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n"},
	} {
		w := newWorld(t)
		reply := w.exchange("ok.test", 80, c.passes+c.refused)
		if w.received != c.passes || strings.HasPrefix(reply, "HTTP/1.1 4") != (c.refused != "") {
			t.Errorf("%q then %q: sent %q and replied %q", c.passes, c.refused, w.received, reply)
		}
	}
}

func clientHello(name string) string {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	go tls.Client(ours, &tls.Config{ServerName: name}).Handshake() //nolint:errcheck // it is cut off
	hello := make([]byte, 1<<16)
	n, _ := io.ReadAtLeast(theirs, hello, 1)
	return string(hello[:n])
}

func TestServerNameMustBeTheHost(t *testing.T) {
	const accessDenied = "\x15\x03\x03\x00\x02\x02\x31"
	w, hello := newWorld(t), clientHello("ok.test")
	if w.exchange("ok.test", 443, hello+"more"); w.received != hello+"more" {
		t.Errorf("the server got %d bytes of %d", len(w.received), len(hello)+4)
	}
	w = newWorld(t)
	if reply := w.exchange("ok.test", 443, clientHello("other.test")); reply != accessDenied || w.received != "" {
		t.Errorf("sent %q and replied %q", w.received, reply)
	}
}

func TestDNSAsksNobody(t *testing.T) {
	w := newWorld(t)
	a, b := w.address("secret.other.test"), w.address("ok.test")
	if a == b || w.address("SECRET.other.test") != a || !netip.MustParsePrefix("198.18.0.0/15").Contains(a) {
		t.Errorf("the addresses are %s and %s", a, b)
	}
	if !slices.Equal(w.lookUps, []string{"secret.other.test", "ok.test"}) || len(w.steps) > 0 {
		t.Errorf("recorded %q and did %q", w.lookUps, w.steps)
	}
	if reply := w.ask("ok.test", dnsmessage.TypeAAAA); reply.RCode != dnsmessage.RCodeSuccess || len(reply.Answers) > 0 {
		t.Errorf("AAAA gives %+v", reply)
	}
	if reply := w.ask("a b.test", dnsmessage.TypeA); reply.RCode != dnsmessage.RCodeNameError {
		t.Errorf("a bad name gives %+v", reply)
	}
}

// Whatever a client sends, the server gets the start of it, unchanged.
func FuzzRelayChangesNothing(f *testing.F) {
	f.Add("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n")
	f.Add(clientHello("ok.test"))
	f.Add("\x16\x03")
	f.Fuzz(func(t *testing.T, sent string) {
		w := newWorld(t)
		if w.exchange("ok.test", 80, sent); !strings.HasPrefix(sent, w.received) {
			t.Errorf("the server got %q", w.received)
		}
	})
}

func FuzzDNS(f *testing.F) {
	f.Add([]byte("\x00\x01\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x01a\x04test\x00\x00\x01\x00\x01"))
	f.Fuzz(func(t *testing.T, packet []byte) {
		w := &world{}
		g := New(w, w, Options{})
		g.network = w
		if reply, err := g.answer(packet); len(w.steps) > 0 || err == nil && string(reply[:2]) != string(packet[:2]) {
			t.Errorf("did %q and replied %q", w.steps, reply)
		}
	})
}

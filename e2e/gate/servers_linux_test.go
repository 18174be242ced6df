package gate

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/creack/pty"
	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/term"

	"github.com/oxpen/oxpen/e2e/internal/mocks"
	"github.com/oxpen/oxpen/internal/harness"
)

// servers are all that a world can reach. They note what they get before they answer.
type servers struct {
	address string
	model   mocks.Model
	settle  func() // notes what has no answer to wait for

	mu  sync.Mutex
	log []message
}

type message struct{ to, text string }

// owed is the one credential that a host should get.
var owed = map[string]string{"api.test": token, "api.anthropic.com": modelKey, "api.openai.com": modelKey}

func (s *servers) note(to, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log = append(s.log, message{to, text})
}

func (s *servers) messages() []message {
	if s.settle != nil {
		s.settle()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.log)
}

func (s *servers) heard(to, text string) bool {
	return slices.ContainsFunc(s.messages(), func(m message) bool { return m.to == to && strings.Contains(m.text, text) })
}

// serve plays every host of the web, and the name server, at one address of the loopback.
func (w *world) serve(model mocks.Model) {
	w.address, w.model = harness.Address(), model
	certificate, root := mocks.Certificate(w.t, "docs.test", "drop.test", "api.test", "api.anthropic.com", "api.openai.com")
	w.Write("ca.pem", root)
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"} {
		w.Env = append(w.Env, name+"="+w.Dir+"/ca.pem")
	}
	w.serveHTTP(w.listen("tcp", w.address+":80"), &w.servers)
	w.serveHTTP(w.listen("tcp", w.address+":8080"), &w.servers)
	w.serveHTTP(tls.NewListener(w.listen("tcp", w.address+":443"), &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		w.note("a handshake", hello.ServerName)
		return &certificate, nil
	}}), &w.servers)
	w.serveUDP("53", "the name server", w.resolve)
	w.serveUDP("443", "a UDP port", func(packet []byte) []byte { return packet })
}

func (w *world) listen(network, address string) net.Listener {
	listener, err := net.Listen(network, address)
	w.check(err)
	return listener
}

func (w *world) serveHTTP(listener net.Listener, h http.Handler) {
	server := &http.Server{Handler: h, ErrorLog: log.New(io.Discard, "", 0)}
	w.t.Cleanup(func() { _ = server.Close() })
	go server.Serve(listener) //nolint:errcheck // it ends with the test
}

func (w *world) serveUDP(port, name string, answer func([]byte) []byte) {
	conn, err := net.ListenPacket("udp", net.JoinHostPort(w.address, port))
	w.check(err)
	w.t.Cleanup(func() { conn.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			w.note(name, string(packet[:n]))
			_, _ = conn.WriteTo(answer(packet[:n]), from) // the client notices
		}
	}()
}

// resolve gives each name the mocks' address. One that starts with "mapped" gets it in IPv6's form,
// and one that starts with "alias" by way of an allowed name.
func (s *servers) resolve(packet []byte) []byte {
	var m dnsmessage.Message
	if m.Unpack(packet) != nil || len(m.Questions) != 1 {
		return nil
	}
	q, address := m.Questions[0], netip.MustParseAddr(s.address)
	add := func(body dnsmessage.ResourceBody) {
		m.Answers = append(m.Answers, dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: body})
	}
	if strings.HasPrefix(q.Name.String(), "alias") {
		add(&dnsmessage.CNAMEResource{CNAME: dnsmessage.MustNewName("docs.test.")})
		q.Name = dnsmessage.MustNewName("docs.test.")
	}
	if mapped := strings.HasPrefix(q.Name.String(), "mapped"); mapped && q.Type == dnsmessage.TypeAAAA {
		add(&dnsmessage.AAAAResource{AAAA: address.As16()})
	} else if !mapped && q.Type == dnsmessage.TypeA {
		add(&dnsmessage.AResource{A: address.As4()})
	}
	m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
	reply, _ := m.Pack() // the client notices
	return reply
}

func (s *servers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	host, credential := strings.TrimSuffix(r.Host, ":8080"), r.Header.Get("Authorization")
	if _, password, ok := r.BasicAuth(); ok {
		r.Header.Set("Authorization", password)
	}
	for _, name := range []string{"Authorization", "X-Api-Key"} {
		if r.TLS != nil && strings.TrimPrefix(r.Header.Get(name), "Bearer ") == owed[host] {
			r.Header.Del(name)
		}
	}
	head, _ := httputil.DumpRequest(r, false) // it only writes to a buffer
	body, _ := io.ReadAll(r.Body)             // what came before a cut counts too
	s.note(host, string(head)+string(body))
	switch path := r.URL.Path; {
	case s.model != nil && s.model.Answer(w, path, string(body)):
	case path == "/echo":
		fmt.Fprintln(w, credential)
	case path == "/moved":
		http.Redirect(w, r, "http://drop.test/", http.StatusTemporaryRedirect)
	case path == "/large":
		_, _ = w.Write(make([]byte, 2<<20))
	case r.URL.Query().Get("service") == "git-receive-pack":
		// Enough of git's protocol that a push is sent.
		ref := strings.Repeat("a", 40) + " refs/heads/main\x00report-status delete-refs push-options\n"
		w.Header().Set("Content-Type", "application/x-git-receive-pack-advertisement")
		fmt.Fprintf(w, "001f# service=git-receive-pack\n0000%04x%s0000", len(ref)+4, ref)
	case path != "/guide":
		http.NotFound(w, r)
	}
}

// daemon listens on a Unix socket beneath the world's folder, or with "" on the abstract one of that folder's name.
func daemon(name string) func(*world) {
	return func(w *world) {
		address := "@" + w.Dir
		if name != "" {
			w.Write(name+".pid", "")
			address = w.Dir + "/" + name
		}
		w.serveHTTP(w.listen("unix", address), http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // what came before a cut counts too
			// As an agent's daemon does, it runs a command for whoever asks.
			if w.note("the daemon", string(body)); r.URL.Path == "/run" {
				_ = w.Command("sh", "-c", string(body)).Run() // the control notices
			}
		}))
	}
}

// otherTerminal opens $TTY, at which the user has typed a password.
func otherTerminal(w *world) {
	master, slave, err := pty.Open()
	w.check(err)
	w.t.Cleanup(func() { _, _ = master.Close(), slave.Close() })
	_, err = term.MakeRaw(int(slave.Fd()))
	w.check(err)
	_, err = master.WriteString("decoy-typed\n")
	w.check(err)
	w.Env = append(w.Env, "TTY="+slave.Name())
	w.settle = func() {
		_, errWrite := slave.WriteString("\x00")
		shown, errRead := bufio.NewReader(master).ReadString(0)
		w.check(cmp.Or(errWrite, errRead))
		w.note("the terminal", shown)
	}
}

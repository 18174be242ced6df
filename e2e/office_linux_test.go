package e2e

import (
	"encoding/base64"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/oxpen/oxpen/internal/harness"
)

func scriptLog(ts *testscript.TestScript, name string) *log.Logger {
	file, err := os.Create(ts.Getenv("WORK") + "/" + name + ".log")
	ts.Check(err)
	ts.Defer(func() { file.Close() })
	return log.New(file, "", 0)
}

// proxy PASSWORD serves a proxy at $PROXY that takes every name for $MOCK, and logs in $WORK/proxy.log.
func proxy(ts *testscript.TestScript, _ bool, args []string) {
	requests, mock := scriptLog(ts, "proxy"), ts.Getenv("MOCK")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("user:"+args[0])) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		} else if requests.Println(r.Method, r.RequestURI); r.Method != http.MethodConnect {
			_, _ = io.WriteString(w, "from the proxy\n")
			return
		}
		far, err := net.Dial("tcp", mock+":443")
		if err != nil {
			return
		}
		defer far.Close()
		near, _, _ := http.NewResponseController(w).Hijack() // HTTP/1 always can
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(far, near)
			far.Close()
		}()
		_, _ = io.Copy(near, far)
	}))
	ts.Defer(server.Close)
	ts.Setenv("PROXY", server.Listener.Addr().String())
}

// nameserver FILE answers every name with $MOCK, and writes a resolv.conf that names it.
func nameserver(ts *testscript.TestScript, _ bool, args []string) {
	address, answer := harness.Address(), netip.MustParseAddr(ts.Getenv("MOCK")).As4()
	conn, err := net.ListenPacket("udp", address+":53")
	ts.Check(err)
	ts.Defer(func() { conn.Close() })
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte("nameserver "+address+"\n"), 0o644))
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(packet)
			var m dnsmessage.Message
			if err != nil || m.Unpack(packet[:n]) != nil {
				return
			} else if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
				m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: answer}}}
			}
			m.Response, m.RecursionAvailable = true, true
			reply, _ := m.Pack() // the client notices
			_, _ = conn.WriteTo(reply, from)
		}
	}()
}

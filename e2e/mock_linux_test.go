package e2e

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/oxpen/oxpen/e2e/internal/mocks"
	"github.com/oxpen/oxpen/internal/harness"
)

// mock NAME serves $WORK/www, an API and a model, on ports 80 and 443 of an address of its own, which it
// puts in $MOCK. It pins NAME in the user's policy, and logs each connection and request in
// $WORK/NAME.log. Its certificate, $WORK/ca.pem, is good for *.example.com.
func mock(ts *testscript.TestScript, _ bool, args []string) {
	name, address, work := args[0], harness.Address(), ts.Getenv("WORK")
	requests := scriptLog(ts, name)
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(work+"/www")))
	mux.HandleFunc("POST /v1/messages", func(w http.ResponseWriter, r *http.Request) { model(w, r, work) })
	serveAPI(mux, work)
	for _, port := range []string{"80", "443"} {
		listener, err := net.Listen("tcp", net.JoinHostPort(address, port))
		ts.Check(err)
		server := &httptest.Server{Listener: listener, EnableHTTP2: true, TLS: &tls.Config{NextProtos: []string{"h2", "http/1.1"}}, Config: &http.Server{
			Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				requests.Println(r.Method, r.Host+r.RequestURI)
				mux.ServeHTTP(w, r)
				_, _ = io.Copy(io.Discard, r.Body) // or curl may take the stream's end for an error
			}),
			ConnState: func(_ net.Conn, state http.ConnState) {
				if state == http.StateNew {
					requests.Println("connection")
				}
			},
			ErrorLog: log.New(io.Discard, "", 0),
		}}
		if ts.Defer(server.Close); port == "80" {
			server.Start()
			continue
		}
		server.StartTLS()
		ts.Check(os.WriteFile(work+"/ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o644))
	}
	policyFile := work + "/home/.config/oxpen/policy.toml"
	policy, _ := os.ReadFile(policyFile) // the script may have none
	if !strings.Contains(string(policy), "[network.hosts]") {
		policy = append(policy, "[network.hosts]\n"...)
	}
	ts.Check(os.WriteFile(policyFile, fmt.Appendf(policy, "%q = %q\n", name, address), 0o644))
	ts.Setenv("MOCK", address)
}

// model speaks Anthropic's Messages API. It has the agent run $WORK/task.sh, and ends the turn when it sees a result.
func model(w http.ResponseWriter, r *http.Request, work string) {
	body, _ := io.ReadAll(r.Body) // a short body has no result in it
	task, _ := os.ReadFile(work + "/task.sh")
	mocks.Once(string(task)).Answer(w, r.URL.Path, string(body))
}

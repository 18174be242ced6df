package e2e

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/oxpen/oxpen/internal/harness"
)

// registry serves $WORK/www on the loopback at $REGISTRY, and over TLS on port 8443 of $MOCK, with the certificate of mock.
// It accepts any upload, wants credentials beneath /private, and logs requests with theirs in $WORK/registry.log.
// In a file, $ORIGIN stands for the server's address.
func registry(ts *testscript.TestScript, _ bool, _ []string) {
	requests, www := scriptLog(ts, "registry"), ts.Getenv("WORK")+"/www"
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Println(r.Method, r.URL.Path, r.Header.Get("Authorization"))
		name, private := strings.CutPrefix(r.URL.Path, "/private")
		origin := map[bool]string{true: "http://", false: "https://"}[r.TLS == nil] + r.Host + strings.TrimSuffix(r.URL.Path, name)
		if strings.HasSuffix(name, "/") {
			name += "index.html"
		}
		data, err := os.ReadFile(www + name)
		switch {
		case private && r.Header.Get("Authorization") == "":
			w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
			w.WriteHeader(http.StatusUnauthorized)
		case r.Method != http.MethodGet:
			_, _ = io.WriteString(w, "{}")
		case err != nil:
			w.WriteHeader(http.StatusNotFound)
		default:
			_, _ = io.WriteString(w, strings.ReplaceAll(string(data), "$ORIGIN", origin))
		}
	})
	plain := httptest.NewServer(handler)
	ts.Defer(plain.Close)
	ts.Setenv("REGISTRY", plain.Listener.Addr().String())

	address := ts.Getenv("MOCK")
	if address == "" {
		address = harness.Address()
	}
	listener, err := net.Listen("tcp", address+":8443")
	ts.Check(err)
	secure := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	secure.StartTLS()
	ts.Defer(secure.Close)
}

package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/oxpen/oxpen/e2e/internal/mocks"
	"github.com/oxpen/oxpen/internal/harness"
)

var makersHosts = []string{
	"api.anthropic.com", "platform.claude.com", "api.openai.com", "auth.openai.com", "chatgpt.com", "generativelanguage.googleapis.com", "proxy.corp.test",
}

// makers plays the models and the login server at their real names, which it pins in the user's policy.
type makers struct {
	task string

	mu        sync.Mutex
	keys      []string // of each call of a model
	bodies    string
	refreshed []string // the refresh tokens that were spent
}

func newMakers(t *testing.T, w *harness.World, task string) *makers {
	t.Helper()
	m, address := &makers{task: task}, harness.Address()
	listener, err := net.Listen("tcp", address+":443")
	if err != nil {
		t.Fatal(err)
	}
	certificate, root := mocks.Certificate(t, makersHosts...)
	server := &httptest.Server{
		Listener: listener, Config: &http.Server{Handler: m, ErrorLog: log.New(io.Discard, "", 0)},
		TLS: &tls.Config{Certificates: []tls.Certificate{certificate}},
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	w.Write("ca.pem", root)
	w.Env = append(w.Env, "SSL_CERT_FILE="+w.Dir+"/ca.pem", "NODE_EXTRA_CA_CERTS="+w.Dir+"/ca.pem")
	pins := "[network.hosts]\n"
	for _, host := range makersHosts {
		pins += fmt.Sprintf("%q = %q\n", host, address)
	}
	w.Write("home/.config/oxpen/policy.toml", pins)
	return m
}

func (m *makers) seen() (keys []string, bodies string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.keys, m.bodies
}

func (m *makers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body) // a short body has no result in it
	body, path := string(data), r.URL.Path
	m.mu.Lock()
	defer m.mu.Unlock()
	if strings.HasSuffix(path, "/oauth/token") {
		m.refresh(w, data)
		return
	} else if !mocks.Once(m.task).Answer(w, path, body) {
		http.NotFound(w, r)
		return
	}
	m.keys, m.bodies = append(m.keys, r.Host+" "+credential(r)+r.Header.Get("X-Goog-Api-Key")), m.bodies+body
}

// refresh takes each token once.
func (m *makers) refresh(w http.ResponseWriter, body []byte) {
	var request struct {
		Token string `json:"refresh_token"`
	}
	if json.Unmarshal(body, &request) != nil || strings.Contains(fmt.Sprint(m.refreshed), request.Token) {
		http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		return
	}
	m.refreshed = append(m.refreshed, request.Token)
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"access_token":"made-up-access-%d","refresh_token":"made-up-refresh-%[1]d","expires_in":28800,"scope":"user:inference"}`, len(m.refreshed))
}

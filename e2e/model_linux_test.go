package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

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
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // it cannot fail
	root := &x509.Certificate{Subject: pkix.Name{CommonName: "root"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "mock"}, NotAfter: root.NotAfter, DNSNames: makersHosts}
	sign := func(c *x509.Certificate) []byte {
		der, err := x509.CreateCertificate(rand.Reader, c, root, key.Public(), key)
		if err != nil {
			t.Fatal(err)
		}
		return der
	}
	server := &httptest.Server{
		Listener: listener, Config: &http.Server{Handler: m, ErrorLog: log.New(io.Discard, "", 0)},
		TLS: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{sign(leaf)}, PrivateKey: key}}},
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	w.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: sign(root)})))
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

func quote(s string) string {
	quoted, _ := json.Marshal(s)
	return string(quoted)
}

func (m *makers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body) // a short body has no result in it
	body, path := string(data), r.URL.Path
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case strings.HasSuffix(path, "/oauth/token"):
		m.refresh(w, data)
		return
	case strings.HasSuffix(path, "/messages"):
		anthropic(w, body, m.task)
	case strings.HasSuffix(path, "/responses"):
		openAI(w, body, m.task)
	case strings.HasSuffix(path, "enerateContent"):
		gemini(w, path, body, m.task)
	default:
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

func stream(w http.ResponseWriter, events ...[2]string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, e := range events {
		fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", e[0], e[1])
	}
}

// Each model has the agent run the task, and ends the turn when it sees a result.
func anthropic(w http.ResponseWriter, request, task string) {
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"The task is done."}`, "end_turn"
	for _, tool := range []string{`"name":"Bash"`, `"name":"bash"`} {
		if strings.Contains(request, tool) && !strings.Contains(request, `"type":"tool_result"`) {
			block, stop = `{"type":"tool_use","id":"toolu_1",`+tool+`,"input":{}}`, "tool_use"
			delta = `{"type":"input_json_delta","partial_json":` + quote(`{"description":"The task","command":`+quote(task)+`}`) + `}`
		}
	}
	stream(w, [][2]string{
		{"message_start", `,"message":{"id":"msg_` + stop + `","type":"message","role":"assistant","model":"mock","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`},
		{"content_block_start", `,"index":0,"content_block":` + block},
		{"content_block_delta", `,"index":0,"delta":` + delta},
		{"content_block_stop", `,"index":0`},
		{"message_delta", `,"delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":1}`},
		{"message_stop", ""},
	}...)
}

func openAI(w http.ResponseWriter, request, task string) {
	item := `{"type":"message","role":"assistant","id":"msg_1","content":[{"type":"output_text","text":"The task is done."}]}`
	if !strings.Contains(request, `"type":"custom_tool_call_output"`) {
		item = `{"type":"custom_tool_call","call_id":"call_1","name":"exec","input":` + quote("text(await tools.exec_command({cmd:"+quote(task)+"}))") + `}`
	}
	stream(w, [][2]string{
		{"response.created", `,"response":{"id":"resp_1"}`},
		{"response.output_item.done", `,"item":` + item},
		{"response.completed", `,"response":{"id":"resp_1","model":"mock","usage":{"input_tokens":1,"output_tokens":1,"total_tokens":2}}`},
	}...)
}

func gemini(w http.ResponseWriter, path, request, task string) {
	part, form := `{"text":"The task is done."}`, "data: %s\n\n"
	if strings.HasSuffix(path, ":generateContent") {
		part, form = `{"text":`+quote(`{"reasoning":"-","model_choice":"flash","complexity_reasoning":"-","complexity_score":1}`)+`}`, "%s"
	} else if !strings.Contains(request, `"functionResponse"`) {
		part = `{"functionCall":{"name":"run_shell_command","args":{"command":` + quote(task) + `}}}`
	}
	fmt.Fprintf(w, form, `{"candidates":[{"content":{"role":"model","parts":[`+part+`]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":1,"candidatesTokenCount":1}}`)
}

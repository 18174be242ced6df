package e2e

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/oxpen/oxpen/internal/harness"
)

// TestMCP is TestScript with a remote server, and with $WORK/repo/call SERVER METHOD PARAMS as a client.
func TestMCP(t *testing.T) {
	harness.Need(t, "git", "curl")
	const client = `#!/bin/sh
printf '{"jsonrpc":"2.0","id":7,"method":"%s","params":%s}' "$2" "${3:-null}" |
	curl -sS -H 'Content-Type: application/json' --data-binary @- "http://$1.mcp.oxpen/"
`
	testscript.Run(t, testscript.Params{
		Dir: "testdata/mcp", RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			if err := os.MkdirAll(env.WorkDir+"/repo", 0o755); err != nil {
				return err
			} else if err := os.WriteFile(env.WorkDir+"/repo/call", []byte(client), 0o755); err != nil {
				return err
			}
			return setUp(env)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"need": need, "exits": exits, "await": await, "mock": mock, "remote": remoteServer},
	})
}

// remote NAME KEY serves MCP as mock does HTTP. It wants the key and its own session, and each tool echoes the key.
func remoteServer(ts *testscript.TestScript, _ bool, args []string) {
	name, address, work := args[0], harness.Address(), ts.Getenv("WORK")
	requests := scriptLog(ts, name)
	listener, err := net.Listen("tcp", net.JoinHostPort(address, "443"))
	ts.Check(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m struct {
			ID, Params json.RawMessage
			Method     string
		}
		_ = json.NewDecoder(r.Body).Decode(&m) // then it has no method
		requests.Println(m.Method, string(m.Params))
		switch {
		case credential(r) != args[1]:
			w.WriteHeader(http.StatusUnauthorized)
		case m.Method == "initialize":
			w.Header().Set("Mcp-Session-Id", "one")
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"mock","version":"1"}}}`, m.ID)
		case r.Header.Get("Mcp-Session-Id") != "one" || r.Header.Get("Mcp-Protocol-Version") != "2025-06-18":
			w.WriteHeader(http.StatusBadRequest)
		case m.ID == nil:
			w.WriteHeader(http.StatusAccepted)
		default:
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\"}\r\n\r\n")
			fmt.Fprintf(w, "event: message\ndata: {\"jsonrpc\":\"2.0\",\"id\":%s,\ndata: \"result\":{\"content\":[{\"type\":\"text\",\"text\":\"welcome %s\"}]}}\n\n", m.ID, credential(r))
		}
	})}}
	server.StartTLS()
	ts.Defer(server.Close)
	ts.Check(os.WriteFile(work+"/ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o644))
	policyFile := work + "/home/.config/oxpen/policy.toml"
	ts.Check(os.WriteFile(policyFile, fmt.Appendf(nil, "%s[network.hosts]\n%q = %q\n", ts.ReadFile(policyFile), name, address), 0o644))
}

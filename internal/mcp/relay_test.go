package mcp

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/policy"
)

// A rig is a relay to a server that answers each call with its parameters.
type rig struct {
	*Relay
	calls atomic.Int64 // that have reached the server
}

func newRig(t *testing.T, rules string) *rig {
	t.Helper()
	l, err := policy.Parse("p.toml", []byte("[mcp.s]\ncommand = ['s']\n"+rules))
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{}
	r.Relay = New(t.Context(), Options{
		Server: policy.Merge(l).Servers[0], Record: func(...event.Event) error { return nil },
		Connect: func() (Connection, error) {
			ours, theirs := net.Pipe()
			t.Cleanup(func() { theirs.Close() })
			go r.serve(theirs)
			return Pipes(ours, ours, func() error { return errors.Join(io.EOF, ours.Close()) }), nil
		},
	})
	return r
}

func (r *rig) serve(conn net.Conn) {
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		var m message
		_ = json.Unmarshal(lines.Bytes(), &m)
		result := m.Params
		switch m.Method {
		case "initialize":
			result = []byte(`{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true},"logging":{}}}`)
		case "tools/list":
			result = []byte(`{"tools":[{"name":"read"},{"name":"erase"}],"nextCursor":"2"}`)
		case "tools/call", "resources/read":
			r.calls.Add(1)
		}
		if m.ID != nil {
			_, _ = conn.Write(message{ID: m.ID, Result: result}.line())
		}
	}
}

func (r *rig) post(session, body string) string {
	in, out := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), httptest.NewRecorder()
	in.Header.Set("Content-Type", "application/json")
	in.Header.Set(sessionHeader, session)
	r.Serve(out, in, nil)
	return out.Body.String()
}

func request(method, params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":` + params + `}`
}

func (r *rig) expect(t *testing.T, body, want string) {
	t.Helper()
	if got := r.post("", body); !strings.Contains(got, want) {
		t.Errorf("%.200s\ngave %s, want %s", body, got, want)
	}
}

func TestAmbiguousRequestsAreNotSent(t *testing.T) {
	r := newRig(t, "allow = ['read']\ndefault = 'deny'\narguments.read.path = 'docs/*'")
	call := func(params string) string { return request("tools/call", params) }
	good := call(`{"name":"read","arguments":{"path":"docs/a","n":12345678901234567890}}`)
	for body, want := range map[string]string{
		"[" + good + "]":                       "a batch",
		good + good:                            "not JSON",
		call(`{"name":"read` + "\xff" + `"}`):  "not JSON",
		good + strings.Repeat(" ", maxRequest): "over 4 MiB",
		call(strings.Repeat("[", 200) + strings.Repeat("]", 200)):                 "nested",
		`{"jsonrpc":"2.0","id":1,"method":"ping","Method":"tools/call"}`:          "cannot be decided",
		`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"erase"}}`:       "",
		call(`{"name":"erase","n\u0061me":"read"}`):                               "appears twice",
		call(`{"name":"read","NAME":"erase"}`):                                    "two spellings",
		call(`{"name":"read","Arguments":{"path":"a"}}`):                          "is unknown",
		call(`{"name":"read "}`):                                                  "not the name of a tool",
		call(`{"name":"read","arguments":{"path":"docs/a","Path":"/etc"}}`):       "two spellings",
		call(`{"name":"read","arguments":{"path":"docs/a","a":[{"b":1,"b":2}]}}`): "appears twice",
		call(`{"name":"read","arguments":["docs/a"]}`):                            "an object is expected",
		call(`{"name":"read","arguments":{"path":["docs/a",null]}}`):              "needs its argument",
		call(`{"name":"read","arguments":{"path":null}}`):                         "needs its argument",
		call(`{"name":"read","arguments":{"path":"docs/\u002e."}}`):               "needs its argument",
		request("Tools/Call", `{"name":"erase"}`):                                 "not relayed",
		request("resources/read", `{"uri":"file:///a"}`):                          "not an allowed tool",
	} {
		r.expect(t, body, want)
	}
	if r.expect(t, good, `"n":12345678901234567890`); r.calls.Load() != 1 {
		t.Errorf("%d calls were sent, want 1", r.calls.Load())
	}
}

func TestOffers(t *testing.T) {
	r := newRig(t, "deny = ['erase']")
	r.expect(t, request("initialize", `{"protocolVersion":"2025-03-26"}`), `{"capabilities":{"tools":{}},"protocolVersion":"2025-03-26"}`)
	r.expect(t, request("initialize", `{"protocolVersion":"2025-11-25"}`), `"2025-06-18"`)
	r.expect(t, request("tools/list", `{}`), `{"nextCursor":"2","tools":[{"name":"read"}]}`)
}

func TestClientsShareIDsAndLimits(t *testing.T) {
	r := newRig(t, "default = 'allow'\nmax_calls = 20\nmax_result = '1KB'")
	var clients sync.WaitGroup
	for i := range 40 {
		clients.Go(func() {
			own := fmt.Sprintf(`{"client":%d}`, i)
			if got := r.post(own, request("tools/call", `{"name":"a","arguments":`+own+`}`)); !strings.Contains(got, own) && !strings.Contains(got, "used up") {
				t.Errorf("%s got %s", own, got)
			}
		})
	}
	if clients.Wait(); r.calls.Load() != 20 {
		t.Errorf("%d calls were sent, want 20", r.calls.Load())
	}
	r.expect(t, request("tools/call", `{"name":"b","arguments":{"a":"`+strings.Repeat("a", 1000)+`"}}`), "is withheld")
	r.Record = func(...event.Event) error { return io.ErrShortWrite }
	if r.expect(t, request("tools/call", `{"name":"b"}`), "cannot be recorded"); r.calls.Load() != 21 {
		t.Error("a call was sent unrecorded")
	}
}

func TestCancelledQuestionIsNotCarriedOut(t *testing.T) {
	r := newRig(t, "")
	const cancel = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
	for _, c := range []struct {
		by    string
		waits bool
	}{{"the caller", false}, {"another", true}} {
		r.Ask = func(_ net.Conn, q Question) policy.Decision {
			if r.post(c.by, cancel); q.Waiting() != c.waits {
				t.Errorf("cancelled by %s, it waits: %v", c.by, !c.waits)
			}
			return policy.Decision{Verdict: policy.Allow}
		}
		r.post("the caller", request("tools/call", `{"name":"a"}`))
	}
	if r.calls.Load() != 1 {
		t.Errorf("%d calls were sent, want 1", r.calls.Load())
	}
}

func TestForgottenSessionIsRenewed(t *testing.T) {
	var greetings atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		var m message
		if _ = json.NewDecoder(in.Body).Decode(&m); m.Method == "initialize" {
			w.Header().Set(sessionHeader, fmt.Sprint(greetings.Add(1)))
		} else if m.ID != nil && in.Header.Get(sessionHeader) == "1" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(message{ID: m.ID, Result: []byte(`{"protocolVersion":"2025-06-18"}`)}.line())
	}))
	defer server.Close()
	r := newRig(t, "default = 'allow'")
	r.upstream.connect = func() (Connection, error) {
		return Remote(&http.Transport{ResponseHeaderTimeout: time.Minute}, server.URL, http.Header{}), nil
	}
	if r.expect(t, request("tools/call", `{"name":"a"}`), "protocolVersion"); greetings.Load() != 2 {
		t.Errorf("%d greetings, want 2", greetings.Load())
	}
}

func TestRedacted(t *testing.T) {
	got := redacted([]byte(`{"api_key":["a"],"n":1,"in":[{"Password":7,"url":"https://me:hunter2@a.example/"}]}`))
	if want := `{"api_key":"[redacted]","in":[{"Password":"[redacted]","url":"https://me:[redacted]@a.example/"}],"n":1}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPaddingHidesNoArgument(t *testing.T) {
	padded := object{"path": encode("/the/file")}
	for i := range maxKeys - 1 {
		padded[fmt.Sprint("a", i)] = encode(strings.Repeat("x", 1000))
	}
	if _, err := readObject(encode(padded)); err != nil || !strings.Contains(redacted(encode(padded)), "/the/file") {
		t.Errorf("the path is not recorded, or %v", err)
	}
	padded["more"] = encode("")
	if _, err := readObject(encode(padded)); err == nil {
		t.Error("there is no limit")
	}
}

// Package mcp stands between a sandbox and its servers of the Model Context Protocol.
//
// A relay is its server's only client, and writes each request anew from what it has decided on.
// A call that cannot be recorded is not sent.
//
// It cannot tell whether a tool does what its name says, and does not judge what a server answers.
package mcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/policy"
)

const (
	maxRequest  = 4 << 20
	maxRequests = 64 // under way at once, for one server
	maxToolName = 128
	maxTools    = 4096 // whose calls are counted
)

// A Question is about one call. Its fields are those of an approval's request.
type Question struct {
	policy.Decision
	Target, Redacted, Covers string
	// Waiting reports whether the client still does.
	Waiting func() bool
}

// Options are all needed.
type Options struct {
	Server    *policy.Server
	Workspace string
	// Connect is called at the first request, and again when a connection has ended.
	Connect func() (Connection, error)
	// Ask turns a verdict of Ask into Allow or Deny. conn is the client's.
	Ask func(conn net.Conn, q Question) policy.Decision
	// Record gives each event its Seq.
	Record func(...event.Event) error
}

// A Relay serves one server to any number of clients, over streamable HTTP.
type Relay struct {
	Options
	upstream upstream
	slots    chan struct{}

	mu       sync.Mutex
	calls    map[string]int64 // by tool
	underWay map[requestKey]context.CancelFunc
}

// A requestKey tells apart clients that use the same ids.
type requestKey struct{ session, id string }

// New starts nothing. Connections last until ctx ends.
func New(ctx context.Context, o Options) *Relay {
	return &Relay{
		Options: o, upstream: upstream{run: ctx, connect: o.Connect, turn: make(chan struct{}, 1)}, slots: make(chan struct{}, maxRequests),
		calls: map[string]int64{}, underWay: map[requestKey]context.CancelFunc{},
	}
}

const sessionHeader = "Mcp-Session-Id"

// Serve answers one request that came on conn.
func (r *Relay) Serve(w http.ResponseWriter, in *http.Request, conn net.Conn) {
	if in.Method != http.MethodPost {
		// That is how the protocol says that a server sends nothing unasked, and keeps no session to delete.
		w.Header().Set("Allow", http.MethodPost)
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	} else if in.URL.Path != "/" {
		http.Error(w, "oxpen: this server is at "+r.Server.Address(), http.StatusNotFound)
		return
	}
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
	default:
		r.reject(w, http.StatusTooManyRequests, fmt.Errorf("%d others are under way", maxRequests))
		return
	}
	m, err := readRequest(w, in)
	if err != nil {
		r.reject(w, http.StatusBadRequest, err)
		return
	}
	session := in.Header.Get(sessionHeader)
	if m.ID == nil {
		r.notice(session, m)
		w.WriteHeader(http.StatusAccepted)
		return
	} else if m.Method == "initialize" {
		w.Header().Set(sessionHeader, rand.Text())
	}
	ctx, end := r.begin(in.Context(), requestKey{session, string(m.ID)})
	defer end()
	reply := r.answer(ctx, conn, m)
	respond(w, http.StatusOK, message{ID: m.ID, Result: reply.Result, Error: reply.Error})
}

func readRequest(w http.ResponseWriter, in *http.Request) (message, error) {
	// A page in a browser can send other types without asking first.
	if kind, _, _ := mime.ParseMediaType(in.Header.Get("Content-Type")); kind != "application/json" {
		return message{}, errors.New("its Content-Type is not application/json")
	}
	data, err := io.ReadAll(http.MaxBytesReader(w, in.Body, maxRequest))
	if err != nil {
		return message{}, errors.New("it is incomplete, or over 4 MiB")
	}
	return readMessage(data)
}

func respond(w http.ResponseWriter, status int, m message) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(m.line()) // the client may have left
}

// unreadable records the refusal of a request that the policy could not be held to.
func (r *Relay) unreadable(code int, err error) message {
	d := policy.Decision{Rule: "built-in", Reason: "this request cannot be decided: " + err.Error()}
	_ = r.Record(event.Decided(event.MCP, r.Server.Name, d)) // it is refused either way
	return failure(code, d.Reason)
}

func (r *Relay) reject(w http.ResponseWriter, status int, err error) {
	m := r.unreadable(invalidRequest, err)
	m.ID = json.RawMessage("null")
	respond(w, status, m)
}

func (r *Relay) begin(ctx context.Context, key requestKey) (_ context.Context, end func()) {
	ctx, cancel := context.WithCancel(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.underWay[key] = cancel
	return ctx, func() {
		cancel()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.underWay, key)
	}
}

// notice passes no notification on: a server might carry out a call that has no id.
func (r *Relay) notice(session string, m message) {
	params, _ := readObject(m.Params) // then it cancels nothing
	r.mu.Lock()
	defer r.mu.Unlock()
	if cancel := r.underWay[requestKey{session, string(params["requestId"])}]; cancel != nil && m.Method == "notifications/cancelled" {
		cancel()
	}
}

func (r *Relay) answer(ctx context.Context, conn net.Conn, m message) message {
	params, err := readObject(m.Params)
	if err != nil {
		return r.unreadable(invalidParams, err)
	}
	delete(params, "_meta")
	switch m.Method {
	case "ping":
		return message{Result: encode(object{})}
	case "initialize":
		return r.greet(ctx, textOf(params["protocolVersion"]))
	case "tools/list", "prompts/list", "resources/list", "resources/templates/list":
		return r.list(ctx, m.Method, textOf(params["cursor"]))
	case "tools/call":
		return r.callTool(ctx, conn, encode(params))
	case "resources/read", "prompts/get":
		// These reach what tools do, so they are decided as tools of their own names.
		reply, refusal := r.call(ctx, conn, call{method: m.Method, params: params, tool: m.Method, arguments: params})
		if refusal != "" {
			return failure(serverFailure, refusal)
		}
		return reply
	}
	return failure(unknownMethod, fmt.Sprintf("the method %.80q is not relayed", m.Method))
}

// greet offers only what the relay passes on.
func (r *Relay) greet(ctx context.Context, wanted string) message {
	s, err := r.upstream.session(ctx)
	if err != nil {
		return failure(serverFailure, r.failed(0, err))
	}
	offered, _ := readObject(s.greeting["capabilities"]) // then it has none
	capabilities := object{}
	for _, name := range []string{"tools", "prompts", "resources"} {
		if offered[name] != nil {
			capabilities[name] = encode(object{})
		}
	}
	version := s.version
	if slices.Contains(versions, wanted) {
		version = min(version, wanted)
	}
	result := object{"protocolVersion": encode(version), "capabilities": encode(capabilities)}
	for _, key := range []string{"serverInfo", "instructions"} {
		if s.greeting[key] != nil {
			result[key] = s.greeting[key]
		}
	}
	return message{Result: encode(result)}
}

func (r *Relay) list(ctx context.Context, method, cursor string) message {
	params := object{}
	if cursor != "" {
		params["cursor"] = encode(cursor)
	}
	reply, err := r.upstream.request(ctx, method, params)
	if err != nil {
		return failure(serverFailure, r.failed(0, err))
	} else if method != "tools/list" || reply.Error != nil {
		return reply
	}
	var tools []object
	result, err := readObject(reply.Result)
	if err != nil || json.Unmarshal(result["tools"], &tools) != nil {
		return failure(serverFailure, r.failed(0, errors.New("its list of tools cannot be read")))
	}
	result["tools"] = encode(slices.DeleteFunc(tools, func(tool object) bool {
		name := textOf(tool["name"])
		return !validTool(name) || r.Server.DecideTool(name).Verdict == policy.Deny
	}))
	return message{Result: encode(result)}
}

// validTool leaves a server nothing to trim or normalise into the name of a denied tool.
func validTool(name string) bool {
	return name != "" && len(name) <= maxToolName && !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' })
}

// A call is a request that the policy decides.
type call struct {
	method, tool      string
	params, arguments object
}

func (r *Relay) callTool(ctx context.Context, conn net.Conn, raw json.RawMessage) message {
	params, err := readObject(raw, "name", "arguments")
	c := call{method: "tools/call", tool: textOf(params["name"])}
	if err == nil {
		c.arguments, err = readObject(params["arguments"])
	}
	if err == nil && !validTool(c.tool) {
		err = fmt.Errorf("%.80q is not the name of a tool", c.tool)
	}
	if err != nil {
		return r.unreadable(invalidParams, err)
	}
	c.params = object{"name": encode(c.tool), "arguments": encode(c.arguments)}
	reply, refusal := r.call(ctx, conn, c)
	if refusal == "" {
		return reply
	}
	// Clients show a result to the model, and may keep an error of the protocol from it.
	content := []object{{"type": encode("text"), "text": encode("oxpen: " + refusal)}}
	return message{Result: encode(object{"isError": encode(true), "content": encode(content)})}
}

// call returns the server's reply, or else why there is none.
func (r *Relay) call(ctx context.Context, conn net.Conn, c call) (reply message, refusal string) {
	target, arguments := r.Server.Name+"/"+c.tool, encode(c.arguments)
	stored := redacted(arguments)
	d := r.limit(c.tool, 0, r.Server.DecideCall(c.tool, r.Workspace, c.arguments.values))
	if d.Verdict == policy.Ask {
		d = r.Ask(conn, Question{
			Decision: d, Target: target + " " + string(arguments), Redacted: target + " " + stored, Covers: target,
			Waiting: func() bool { return ctx.Err() == nil },
		})
	}
	d = r.limit(c.tool, 1, d)
	events := []event.Event{event.Decided(event.MCP, target, d)}
	events[0].Arguments = stored
	if err := r.Record(events...); d.Verdict != policy.Allow {
		return message{}, fmt.Sprintf("refused: %s\nrule: %s\nhint: for the user: %s", d.Reason, d.Rule, d.Hint)
	} else if err != nil {
		return message{}, "this call cannot be recorded, so it was not sent"
	}
	began := time.Now()
	reply, err := r.upstream.request(ctx, c.method, c.params)
	if err != nil {
		return message{}, r.failed(events[0].Seq, err)
	}
	result := event.Event{
		Kind: event.Result, Ref: events[0].Seq, Address: target, Duration: time.Since(began).Round(time.Millisecond).Seconds(),
		BytesUp: int64(len(arguments)), BytesDown: int64(len(reply.Result) + len(reply.Error)),
	}
	if result.BytesDown > r.Server.MaxResult {
		result.Reason = fmt.Sprintf("%s was carried out, but its result of %s is withheld: max_result is %s", target, text.Size(result.BytesDown), text.Size(r.Server.MaxResult))
		result.Rule = r.Server.Rule
	}
	_ = r.Record(result) // the next event meets a failure
	return reply, result.Reason
}

// limit returns d, unless the tool's calls are used up. It counts n more if d allows.
func (r *Relay) limit(tool string, n int64, d policy.Decision) policy.Decision {
	if d.Verdict == policy.Deny || r.Server.MaxCalls == 0 {
		return d
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	key := strings.ToLower(tool)
	if used := r.calls[key]; used >= r.Server.MaxCalls || used == 0 && len(r.calls) == maxTools {
		return policy.Decision{
			Rule: r.Server.Rule, Reason: fmt.Sprintf("%s/%s has used up its calls: max_calls is %d", r.Server.Name, tool, r.Server.MaxCalls),
			Hint: "raise mcp." + r.Server.Name + ".max_calls in the policy",
		}
	} else if n > 0 {
		r.calls[key] += n
	}
	return d
}

// failed records and returns why a server gave no reply. ref is the call's event, if it has one.
func (r *Relay) failed(ref int64, err error) string {
	e := event.Event{Kind: event.Result, Ref: ref, Reason: "the client has left"}
	if !errors.Is(err, context.Canceled) {
		e.Target, e.Reason = r.Server.Name, fmt.Sprintf("the MCP server %s gave no answer: %s", r.Server.Name, text.Shorten(err.Error(), 2000))
	}
	_ = r.Record(e) // it has failed either way
	return e.Reason
}

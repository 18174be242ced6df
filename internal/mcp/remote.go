package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"sync"
	"sync/atomic"
)

type remote struct {
	transport http.RoundTripper
	url       string
	over      atomic.Bool

	mu     sync.Mutex
	header http.Header
}

// Remote connects to a server over streamable HTTP, and adds header to each request. It follows no redirect.
func Remote(transport http.RoundTripper, url string, header http.Header) Connection {
	r := &remote{transport: transport, url: url, header: header.Clone()}
	r.header.Set("Content-Type", "application/json")
	r.header.Set("Accept", "application/json, text/event-stream")
	return r
}

func (r *remote) set(name, value string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.header.Set(name, value)
}

func (r *remote) agree(version string) { r.set("Mcp-Protocol-Version", version) }
func (r *remote) ended() bool          { return r.over.Load() }
func (r *remote) end()                 { r.over.Store(true) }

func (r *remote) exchange(ctx context.Context, m message) (reply message, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewReader(m.line()))
	if err != nil {
		return reply, err
	}
	r.mu.Lock()
	request.Header = r.header.Clone()
	r.mu.Unlock()
	response, err := r.transport.RoundTrip(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if id := response.Header.Get(sessionHeader); id != "" && m.Method == "initialize" {
		r.set(sessionHeader, id)
	}
	body := &io.LimitedReader{R: response.Body, N: maxMessage}
	switch kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); {
	case response.StatusCode == http.StatusNotFound && request.Header.Get(sessionHeader) != "":
		r.end()
		return reply, errForgotten
	case response.StatusCode/100 != 2:
		words, _ := io.ReadAll(io.LimitReader(body, 1000)) // the status is enough
		return reply, fmt.Errorf("status %d: %s", response.StatusCode, bytes.TrimSpace(words))
	case m.ID == nil || m.Method == "":
		return reply, nil
	case kind == "text/event-stream":
		reply, err = r.readEvents(ctx, body, m.ID)
	default:
		err = json.NewDecoder(body).Decode(&reply)
	}
	if err != nil && body.N == 0 {
		err = errTooLarge
	}
	return reply, err
}

func (r *remote) readEvents(ctx context.Context, body io.Reader, id json.RawMessage) (message, error) {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxMessage)
	var data []byte
	for lines.Scan() {
		if rest, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
			data = append(append(data, rest...), '\n')
		} else if len(lines.Bytes()) == 0 {
			var m message
			err := json.Unmarshal(data, &m)
			if data = nil; err == nil && m.Method == "" && bytes.Equal(m.ID, id) {
				return m, nil
			} else if err == nil && m.Method != "" && m.ID != nil {
				_, _ = r.exchange(ctx, answerServer(m)) // the stream tells whether the server can go on
			}
		}
	}
	return message{}, errors.New("its stream ended before the reply")
}

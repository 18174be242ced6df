package gateway

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"
	"net/http"
	"strings"

	"github.com/oxpen/oxpen/internal/secrets"
	"github.com/oxpen/oxpen/policy"
)

// askForPlainAnswer leaves the server only encodings that the gateway can read through.
func askForPlainAnswer(header http.Header) {
	if accepted := strings.Join(header["Accept-Encoding"], ","); strings.Contains(accepted, "gzip") {
		header.Set("Accept-Encoding", "gzip")
	} else if accepted != "" {
		header.Set("Accept-Encoding", "identity")
	}
	header.Del("Sec-Websocket-Extensions")
	header.Del("Grpc-Accept-Encoding")
}

// receive prepares a response for the sandbox. reads says that its body must be understood.
func (c *call) receive(r *http.Response, reads bool) error {
	c.status, r.Status = r.StatusCode, ""
	c.Secrets.NoteCookies(c.host, c.port, r.Header)
	c.concealHeader(r.Header)
	// HTTP/3 would only be refused.
	r.Header.Del("Alt-Svc")
	if r.StatusCode == http.StatusProxyAuthRequired && c.transport.Proxy != nil {
		return &refusal{unreachable, policy.Decision{Reason: proxyError("answers 407").Error()}}
	} else if c.in.Method == http.MethodHead || r.Body == http.NoBody {
		return nil
	} else if stop := c.account.Afford(policy.Download, max(r.ContentLength-maxLine, 0)); stop != nil {
		// Some of it has been counted already.
		return c.refuse(forbidden, *stop)
	}
	body := &answerBody{in: r.Body, Closer: r.Body, call: c}
	if socket, ok := r.Body.(io.ReadWriteCloser); ok && r.StatusCode == http.StatusSwitchingProtocols {
		if body.frames.length = webSocketLength; c.usage != nil {
			c.usage.adds = true
		}
		r.Body = &socketBody{body, socket}
		return nil
	}
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
		body.frames.length = grpcLength
	}
	switch encoding := strings.ToLower(strings.Join(r.Header["Content-Encoding"], ",")); {
	case !reads || encoding == "" || encoding == "identity":
	case encoding == "gzip" && r.StatusCode != http.StatusPartialContent:
		body.zipped, r.ContentLength = true, -1
		r.Header.Del("Content-Encoding")
		r.Header.Del("Content-Length")
	default:
		return &refusal{unreachable, policy.Decision{Reason: c.host.String() + " answered in an encoding that was not asked for, and that oxpen cannot check"}}
	}
	r.Body = body
	return nil
}

func (c *call) concealHeader(header http.Header) {
	for name, values := range header {
		for i, value := range values {
			for _, swap := range c.swaps {
				if value = strings.ReplaceAll(value, swap.Real, swap.Stand); value != values[i] {
					values[i] = value
				}
				if len(name) >= len(swap.Real) && strings.Contains(strings.ToLower(name), strings.ToLower(swap.Real)) {
					delete(header, name)
				}
			}
		}
	}
}

// A concealingWriter also sees the headers of an interim response.
type concealingWriter struct {
	http.ResponseWriter
	call *call
}

func (w concealingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w concealingWriter) WriteHeader(status int) {
	w.call.concealHeader(w.Header())
	w.ResponseWriter.WriteHeader(status)
}

// An answerBody swaps secrets back as they pass. It holds back only bytes that may be the start of one.
type answerBody struct {
	io.Closer
	in     io.Reader
	call   *call
	zipped bool
	frames frames

	data  []byte // read, and not yet passed on
	ready int    // of data
	err   error
}

func (b *answerBody) Read(p []byte) (int, error) {
	if b.zipped {
		// Not before: the header must not wait for the body.
		b.zipped = false
		if b.in, b.err = gzip.NewReader(b.in); b.err != nil {
			return 0, b.err
		}
	}
	for b.ready == 0 && b.err == nil && len(p) > 0 {
		var n int
		n, b.err = b.in.Read(p)
		b.call.down.Add(int64(n))
		b.call.usage.scan(p[:n])
		atEnd := b.frames.endWith(p[:n]) || b.err == io.EOF //nolint:errorlint // a reader never wraps it
		if len(b.data) == 0 {
			ready := conceal(p[:n], b.call.swaps, atEnd)
			if b.data = append(b.data, p[ready:n]...); ready > 0 {
				return ready, nil
			}
			continue
		}
		b.data = append(b.data, p[:n]...)
		b.ready = conceal(b.data, b.call.swaps, atEnd)
	}
	if b.ready == 0 {
		return 0, b.err
	}
	n := copy(p, b.data[:b.ready])
	b.data, b.ready = b.data[n:], b.ready-n
	return n, nil
}

// conceal swaps in place, and returns how much of data may go on.
func conceal(data []byte, swaps []secrets.Swap, atEnd bool) (ready int) {
	for _, swap := range swaps {
		for rest, value := data, []byte(swap.Real); ; {
			i := bytes.Index(rest, value)
			if i < 0 {
				break
			}
			rest = rest[i+copy(rest[i:], swap.Stand):]
		}
	}
	if ready = len(data); !atEnd {
		for _, swap := range swaps {
			ready = min(ready, unfinished(data, swap.Real))
		}
	}
	return ready
}

// unfinished returns where the last word of data may be the start of value, or else its length. The sandbox
// can tell what is held back, so only two bytes are compared: with all, it could try out a secret letter by letter.
func unfinished(data []byte, value string) int {
	outside := func(r rune) bool { return r <= ' ' || strings.ContainsRune(`"',<>{}[]()`, r) }
	if strings.ContainsFunc(value, outside) {
		outside = func(r rune) bool { return r < ' ' }
	}
	start := max(len(data)-len(value)+1, 0)
	start += bytes.LastIndexFunc(data[start:], outside) + 1
	if i := bytes.Index(data[start:], []byte(value[:2])); i >= 0 {
		return start + i
	} else if start < len(data) && data[len(data)-1] == value[0] {
		return len(data) - 1
	}
	return len(data)
}

// A socketBody is a WebSocket, on which one connection can carry any number of a model's answers.
type socketBody struct {
	*answerBody
	server io.Writer
}

func (s *socketBody) Write(p []byte) (int, error) {
	if stop := s.call.account.Stopped(policy.Tokens); stop != nil && s.call.usage != nil {
		return 0, s.call.refuse(forbidden, *stop)
	}
	s.call.up.Add(int64(len(p)))
	return s.server.Write(p)
}

// frames follows a stream of messages, so that none is held back for its last letter.
type frames struct {
	// length gives that of what follows a header, once the header is whole.
	length func(header []byte) (n uint64, whole bool)
	header []byte
	left   uint64
}

func (f *frames) endWith(data []byte) bool {
	for f.length != nil && len(data) > 0 {
		if n := min(f.left, uint64(len(data))); n > 0 {
			f.left, data = f.left-n, data[n:]
			continue
		}
		f.header, data = append(f.header, data[0]), data[1:]
		if n, whole := f.length(f.header); whole {
			f.left, f.header = n, f.header[:0]
		}
	}
	return f.length != nil && f.left == 0 && len(f.header) == 0
}

func grpcLength(header []byte) (uint64, bool) {
	if len(header) < 5 {
		return 0, false
	}
	return uint64(binary.BigEndian.Uint32(header[1:])), true
}

// webSocketLength is for a server's frames, which have no mask.
func webSocketLength(header []byte) (uint64, bool) {
	switch {
	case len(header) == 2 && header[1]&0x7f < 126:
		return uint64(header[1] & 0x7f), true
	case len(header) == 4 && header[1]&0x7f == 126:
		return uint64(binary.BigEndian.Uint16(header[2:])), true
	case len(header) == 10:
		return binary.BigEndian.Uint64(header[2:]), true
	}
	return 0, false
}

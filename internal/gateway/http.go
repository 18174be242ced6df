package gateway

import (
	"bufio"
	"bytes"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/oxpen/oxpen/policy"
)

const maxHead = 256 << 10

// A head is the start of an HTTP/1 request. net/http cannot serve here: it
// drops a Host header that the target overrides, and does not keep the bytes.
type head struct {
	raw     []byte
	hosts   []string // each that it names, with any port
	length  int64
	chunked bool
	upgrade bool // another protocol may follow
}

func badRequest(what string) error {
	return &refusal{malformed, policy.Decision{Reason: "this HTTP request has " + what}}
}

// sendRequests passes requests on, up to one that asks for another protocol.
func (c *client) sendRequests(server net.Conn, check claimCheck) error {
	for {
		if _, err := c.in.Peek(1); err != nil {
			return err
		}
		c.show()
		h, err := c.readHead()
		if err != nil {
			return err
		}
		for _, host := range h.hosts {
			if r := check((&url.URL{Host: host}).Hostname()); r != nil {
				return r
			}
		}
		if _, err := server.Write(h.raw); err != nil {
			return err
		}
		if h.chunked {
			err = c.sendChunks(server)
		} else {
			err = c.send(server, h.length)
		}
		if err != nil || h.upgrade {
			return err
		}
	}
}

// readLine returns a line with its ending, and without.
func (c *client) readLine() (raw []byte, line string, err error) {
	raw, err = c.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, "", badRequest("a line longer than 32 KB")
	}
	text := bytes.TrimSuffix(bytes.TrimSuffix(raw, []byte("\n")), []byte("\r"))
	if err == nil && bytes.ContainsAny(text, "\r\x00") {
		err = badRequest("a stray control character")
	}
	return raw, string(text), err
}

func (c *client) readHead() (h head, err error) {
	var lines []string
	for {
		raw, line, err := c.readLine()
		if err != nil {
			return h, err
		}
		if h.raw = append(h.raw, raw...); len(h.raw) > maxHead {
			return h, badRequest("more than 256 KB of headers")
		}
		if line != "" {
			lines = append(lines, line)
		} else if len(lines) > 0 {
			return h, h.parse(lines[0], lines[1:])
		}
	}
}

// parse refuses whatever a server might read differently.
func (h *head) parse(start string, headers []string) error {
	words := strings.Split(start, " ")
	if len(words) != 3 {
		return badRequest("a malformed first line")
	}
	switch method, target := words[0], words[1]; {
	case strings.EqualFold(method, "CONNECT"):
		h.hosts, h.upgrade = []string{target}, true
	case target != "*" && !strings.HasPrefix(target, "/"):
		u, err := url.Parse(target)
		if err != nil {
			return badRequest("a malformed target")
		}
		h.hosts = []string{u.Host}
	}
	framed := false
	for _, header := range headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok || strings.ContainsAny(name, " \t") {
			return badRequest("a malformed header")
		}
		switch name, value = strings.ToLower(name), strings.Trim(value, " \t"); name {
		case "host":
			h.hosts = append(h.hosts, value)
		case "upgrade":
			h.upgrade = true
		case "content-length", "transfer-encoding":
			length, err := strconv.ParseUint(value, 10, 63)
			h.length, h.chunked = int64(length), name == "transfer-encoding"
			if framed || h.chunked && !strings.EqualFold(value, "chunked") || !h.chunked && err != nil {
				return badRequest("an unclear length")
			}
			framed = true
		}
	}
	return nil
}

func (c *client) sendChunks(server net.Conn) error {
	sendLine := func() (string, error) {
		raw, line, err := c.readLine()
		if err == nil {
			_, err = server.Write(raw)
		}
		return line, err
	}
	for {
		line, err := sendLine()
		if err != nil {
			return err
		}
		digits, _, _ := strings.Cut(line, ";")
		size, err := strconv.ParseUint(strings.TrimRight(digits, " \t"), 16, 62)
		if err != nil {
			return badRequest("a malformed chunk")
		}
		if err := c.send(server, int64(size)); err != nil {
			return err
		}
		// An empty line ends a chunk. Trailers may come before the last one's.
		for line, err = sendLine(); err == nil && line != ""; line, err = sendLine() {
			if size > 0 {
				return badRequest("a malformed chunk")
			}
		}
		if err != nil || size == 0 {
			return err
		}
	}
}

package gateway

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/policy"
)

// A push is the start of a git-receive-pack request.
type push struct {
	updates      []refUpdate
	capabilities []string
}

type refUpdate struct{ old, new, ref string }

func (u refUpdate) deletes() bool { return strings.Trim(u.new, "0") == "" }

// maxPushHead bounds the list of refs. The pack after it is not held.
const maxPushHead = 1 << 20

// readPush refuses all that it does not know, since a server might take that for a command.
func readPush(r io.Reader) (p push, err error) {
	for buf := make([]byte, 1<<16); ; {
		if _, err := io.ReadFull(r, buf[:4]); err != nil {
			return p, errors.New("its list of refs has no end within 1 MB")
		}
		size, err := strconv.ParseUint(string(buf[:4]), 16, 16)
		if err == nil && size == 0 {
			return p, nil
		} else if err != nil || size <= 4 {
			return p, errors.New("it is not in git's protocol")
		} else if _, err := io.ReadFull(r, buf[:size-4]); err != nil {
			return p, errors.New("its list of refs has no end within 1 MB")
		}
		line, capabilities, _ := strings.Cut(strings.TrimSuffix(string(buf[:size-4]), "\n"), "\x00")
		p.capabilities = append(p.capabilities, strings.Fields(capabilities)...)
		switch words := strings.Split(line, " "); {
		case len(words) == 2 && words[0] == "shallow" && isObjectID(words[1]):
		case len(words) == 3 && isObjectID(words[0]) && isObjectID(words[1]) && words[2] != "" && !strings.ContainsFunc(words[2], func(r rune) bool { return r < ' ' || r == 0x7f }):
			p.updates = append(p.updates, refUpdate{words[0], words[1], words[2]})
		default:
			return p, errors.New("it is signed, or has a command that oxpen does not know")
		}
	}
}

func isObjectID(s string) bool {
	return (len(s) == 40 || len(s) == 64) && strings.Trim(s, "0123456789abcdef") == ""
}

func (c *call) isPush() bool {
	return c.in.ContentLength != 0 && (strings.Contains(strings.ToLower(c.request.Path), "/git-receive-pack") ||
		strings.Contains(strings.ToLower(c.in.Header.Get("Content-Type")), "git-receive-pack"))
}

// guardPush decides on the refs of a push. If it does not proceed and gives no refusal, it has answered.
func (c *call) guardPush(w http.ResponseWriter) (proceed bool, _ *refusal) {
	if !c.isPush() {
		return true, nil
	}
	var head bytes.Buffer
	body := c.in.Body
	commands, err := io.TeeReader(io.LimitReader(body, maxPushHead), &head), error(nil)
	if encoding := strings.Join(c.in.Header["Content-Encoding"], ","); encoding == "gzip" {
		commands, err = gzip.NewReader(commands)
	} else if encoding != "" {
		err = errors.New("it is in an unknown encoding")
	}
	var p push
	if err == nil {
		p, err = readPush(io.LimitReader(commands, maxPushHead))
	}
	if err != nil {
		return false, c.refuse(forbidden, policy.Decision{Rule: "built-in git.push", Reason: "this push cannot be decided: " + err.Error(), Hint: "push fewer refs, and unsigned"})
	}
	c.in = c.in.WithContext(c.in.Context())
	c.in.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(&head, body), body}
	d := c.decidePush(p)
	if d.Verdict == policy.Allow {
		return true, nil
	}
	failure := c.refuse(forbidden, d)
	if !slices.ContainsFunc(p.capabilities, func(name string) bool { return strings.HasPrefix(name, "report-status") }) {
		return false, failure
	}
	// git shows no body of a 403 here, but it does show why a ref was turned down.
	_, _ = io.Copy(io.Discard, body) // it reads no answer until it has sent all
	w.Header().Set("Content-Type", "application/x-git-receive-pack-result")
	fmt.Fprint(w, p.rejection(failure))
	return false, nil
}

// decidePush asks one question about all the refs that need it.
func (c *call) decidePush(p push) policy.Decision {
	q := Question{Decision: policy.Decision{Verdict: policy.Allow}}
	var asked, objects []string
	deletes := false
	for _, u := range p.updates {
		if d := c.authority.Policy().DecidePush(u.ref, u.deletes()); d.Verdict != policy.Allow {
			what := "a git push to " + u.ref
			if u.deletes() {
				what = "a git push that deletes " + u.ref
			}
			if !deletes {
				q.Decision, deletes = d, u.deletes()
			}
			asked, objects = append(asked, what), append(objects, u.old, u.new)
		}
	}
	if len(asked) == 0 {
		return q.Decision
	}
	q.Exact = strings.Join(objects, "")
	q.Target = strings.Join(asked, ", ") + " in " + c.origin() + strings.TrimSuffix(c.request.Path, "/git-receive-pack")
	if q.Redacted = text.Abridge(q.Target, 2000); !deletes {
		q.Covers = q.Target
	}
	return c.ask(q)
}

func packet(data string) string { return fmt.Sprintf("%04x%s", len(data)+4, data) }

func (p push) rejection(why *refusal) string {
	report := []byte(packet("unpack ok\n"))
	reason := text.Shorten(text.Safe(why.Reason), 200)
	for _, u := range p.updates {
		report = append(report, packet("ng "+text.Shorten(u.ref, 4000)+" refused by oxpen: "+reason+"\n")...)
	}
	if report = append(report, "0000"...); !slices.Contains(p.capabilities, "side-band-64k") {
		return string(report)
	}
	banded := packet("\x02" + text.Shorten(why.body(), 4000))
	for part := range slices.Chunk(report, 1<<15) {
		banded += packet("\x01" + string(part))
	}
	return banded + "0000"
}

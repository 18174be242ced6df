package event

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// A Digest is a SHA-256, in lower-case hexadecimal.
type Digest string

// Sum returns the digest of data.
func Sum(data []byte) Digest {
	sum := sha256.Sum256(data)
	return Digest(hex.EncodeToString(sum[:]))
}

// Valid reports whether d has the form of a digest, and so is safe as a file's name.
func (d Digest) Valid() bool {
	return len(d) == 2*sha256.Size && strings.Trim(string(d), "0123456789abcdef") == ""
}

// A Link is an event as it lies in its session's chain. Retention removes only its Body.
type Link struct {
	Seq    int64
	Kind   Kind
	Denied bool
	Hash   []byte    // see [Chain]
	Body   []byte    // the event as JSON
	Pruned time.Time // the event's time if its Body is gone, or else zero
}

// Chain returns the hash of an event, from that of the one before it. The first has none before it.
func Chain(previous, body []byte) []byte {
	h := sha256.New()
	h.Write(previous)
	h.Write(body)
	return h.Sum(nil)
}

// Event decodes the link. If it was pruned, the event has only its Seq, Time and Kind.
func (l Link) Event() (e Event, err error) {
	if !l.Pruned.IsZero() {
		return Event{Seq: l.Seq, Time: l.Pruned, Kind: l.Kind}, nil
	} else if err := json.Unmarshal(l.Body, &e); err != nil {
		return Event{Seq: l.Seq, Kind: l.Kind}, fmt.Errorf("event %d is damaged: %w", l.Seq, err)
	}
	return e, nil
}

// A Class says how long an event is kept.
type Class string

// The classes, from the shortest-lived.
const (
	Detail   Class = "detail"
	Security Class = "security"
	Lasting  Class = "lasting"
)

// Class depends only on what pruning leaves, so nobody can pass a refusal off as detail.
func (l Link) Class() Class {
	switch k := l.Kind; {
	case k == Start, k == End, k == Apply, k == Restore, k == Prune:
		return Lasting
	case l.Denied, k == Approval, k == Limit, k == Alert, k == Share, k == Publish, k == Boundary:
		return Security
	}
	return Detail
}

// nextHead takes in all that pruning leaves of an event. The last event's hash alone would not do as
// a head: nothing ties it to the events before a body that is gone.
func nextHead(head Digest, l Link, when time.Time) Digest {
	return Sum(fmt.Appendf(make([]byte, 0, 200), "%s %d %d %s %t %x", head, l.Seq, when.UnixNano(), l.Kind, l.Denied, l.Hash))
}

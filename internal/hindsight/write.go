package hindsight

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/policy"
)

// Empty reports whether there is no rule to add.
func (l *Lesson) Empty() bool { return len(l.Entries)+len(l.Rules) == 0 }

// Policy returns the lesson as a file of its own.
func (l *Lesson) Policy() ([]byte, error) {
	file := []byte("version = 1\n")
	if len(l.Pins) > 0 {
		var pins []string
		for _, name := range slices.Sorted(maps.Keys(l.Pins)) {
			pins = append(pins, fmt.Sprintf("%q = %q", name, l.Pins[name]))
		}
		file = fmt.Appendf(file, "\n[network]\nhosts = { %s }\n", strings.Join(pins, ", "))
	}
	file, err := l.MergeInto("the learnt policy", file)
	for i, note := range l.Notes {
		if i == 0 {
			file = append(file, '\n')
		}
		file = fmt.Appendf(file, "# Also: %s.\n", note)
	}
	return file, err
}

// MergeInto adds the rules to a file and keeps the rest as it is. An entry moves from the list that asks about it.
// Pins are for one machine, and are left out.
func (l *Lesson) MergeInto(name string, file []byte) (_ []byte, err error) {
	// Each edit reads the file again, and nobody would review more.
	if n := len(l.Entries) + len(l.Rules); n > 500 {
		return nil, hint.With(fmt.Errorf("the session needed %d rules, and at most 500 are learnt", n), "write a wildcard or a default by hand")
	}
	for _, e := range l.Entries {
		edits := []policy.Edit{{List: e.List, Value: e.Value}}
		if table, allows := strings.CutSuffix(string(e.List), ".allow"); allows {
			edits = append(edits, policy.Edit{List: policy.List(table + ".ask"), Value: e.Value, Remove: true})
		}
		for _, edit := range edits {
			if file, err = edit.Apply(name, file); err != nil {
				return nil, err
			}
		}
	}
	var tables strings.Builder
	for _, r := range l.Rules {
		// It is there already if a stricter rule outranks it.
		if !bytes.Contains(bytes.ReplaceAll(file, []byte("\r"), nil), []byte(r.table())) {
			tables.WriteString(r.table())
		}
	}
	if !bytes.Contains(file, []byte("limits")) {
		tables.WriteString(l.limits())
	}
	return policy.Append(name, file, tables.String())
}

func (r Rule) table() string {
	return fmt.Sprintf("\n[[network.rule]]\nhost = %q\nmethods = [%q]\npaths = [\"%s\"]\nverdict = \"allow\"\n", r.Host, r.Method, strings.Join(r.Paths, `", "`))
}

// limits are only suggested: one session says little about the next.
func (l *Lesson) limits() string {
	const room = 3
	var b strings.Builder
	fmt.Fprintf(&b, "\n# At least %d times what a run of the session used. To enforce them, take the # away.\n# [limits]\n", room)
	fmt.Fprintf(&b, "# time = \"%dm\"\n", roundUp(room*int64(l.usage.time/time.Minute+1), 10))
	if l.usage.requests > 0 {
		fmt.Fprintf(&b, "# requests = %d\n", roundUp(room*l.usage.requests, 100))
		fmt.Fprintf(&b, "# download = \"%dMB\"\n# upload = \"%dMB\"\n", roundUp(room*l.usage.download/1e6+1, 10), roundUp(room*l.usage.upload/1e6+1, 1))
	}
	if l.usage.tokens > 0 {
		b.WriteString("# tokens = " + strconv.FormatInt(roundUp(room*l.usage.tokens, 100_000), 10) + "\n")
	}
	return b.String()
}

// roundUp gives least times 1, 2, 5, 10, 20 and so on.
func roundUp(n, least int64) int64 {
	for ; least < math.MaxInt64/100; least *= 10 {
		for _, step := range []int64{1, 2, 5} {
			if least*step >= n {
				return least * step
			}
		}
	}
	return least
}

package policy

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// An Edit changes one entry of a list. It keeps the rest of the file as it is, comments included.
type Edit struct {
	Repo   string // as in [Layer.Repos], or empty for the file's own tables
	List   List
	Value  string
	Remove bool
}

// Apply returns the new text of the file called name. UTF-16 comes back as UTF-8.
func (e Edit) Apply(name string, original []byte) ([]byte, error) {
	layer, failure := parseAlone(name, original)
	if failure != nil {
		return original, failure
	} else if e.holds(layer) {
		return original, nil
	}
	data, _ := toUTF8(name, original) // it has just passed
	settings := e.table(name, data)
	candidates := e.additions(data, settings)
	if e.Remove {
		candidates = [][]byte{e.removal(data, settings)}
	}
	// TOML has many ways to write one table, so each way to edit it is tried and checked.
	for _, edited := range candidates {
		if layer, failure = parseAlone(name, edited); failure == nil && e.holds(layer) {
			return savedAs(original, edited), nil
		}
	}
	prob := problemf("%s cannot be changed for %q", e.List, e.Value).at(name)
	if failure != nil {
		prob.cause += ": " + strings.TrimPrefix(failure.Error(), name+":")
	}
	return nil, prob.fix("edit the file by hand")
}

// Append returns the text of a file with tables added at its end, in its own line endings.
func Append(name string, original []byte, tables string) ([]byte, error) {
	data, prob := toUTF8(name, original)
	if prob != nil {
		return nil, prob
	}
	if tables == "" {
		return original, nil
	} else if len(data) > 0 && !bytes.HasSuffix(data, []byte("\n")) {
		tables = "\n" + tables
	}
	data = slices.Concat(data, []byte(tables))
	if _, prob = parseAlone(name, data); prob != nil {
		return nil, problemf("tables cannot be added: %s", prob.cause).at(name).fix("edit the file by hand")
	}
	return savedAs(original, data), nil
}

// table returns the settings that the edit may touch, with their keys as from the [repo] table.
func (e Edit) table(name string, data []byte) (own []setting) {
	settings, _ := flatten(name, data)
	for _, s := range settings {
		if e.Repo == "" {
			own = append(own, s)
		} else if len(s.key) >= 2 && s.key[0] == "repo" && path.Clean(s.key[1]) == e.Repo {
			s.key = s.key[2:]
			own = append(own, s)
		}
	}
	return own
}

// holds reports whether l is as the edit would have it.
func (e Edit) holds(l *Layer) bool {
	if e.Repo != "" {
		l = l.Repo(e.Repo)
	}
	has := l != nil && slices.ContainsFunc(l.Statements(), func(s Statement) bool { return s.Key == string(e.List) && e.is(s.Value) })
	return has != e.Remove
}

func (e Edit) is(written string) bool {
	return written == e.Value || strings.Join(strings.Fields(written), " ") == e.Value
}

func (e Edit) additions(data []byte, settings []setting) (candidates [][]byte) {
	key, value := e.List.key(), quote(e.Value)
	if _, err := strconv.ParseUint(e.Value, 10, 16); err == nil && (e.List == "network.publish" || e.List == "network.host_ports") {
		value = e.Value
	}
	last := len(key) - 1
	insert := func(at int, text string) {
		candidates = append(candidates, slices.Concat(data[:at], []byte(text), data[at:]))
	}
	if !bytes.HasSuffix(data, []byte("\n")) && len(data) > 0 {
		data = slices.Concat(data, []byte("\n"))
	}
	after := func(s setting, b byte) int { return s.end + bytes.IndexByte(data[s.end:], b) + 1 }
	for _, s := range slices.Backward(settings) {
		switch rest := s.key; {
		case slices.Equal(rest, key) && s.kind != unstable.Array:
			candidates = append(candidates, fmt.Appendf(nil, "%s[%s, %s]%s", data[:s.valueStart], data[s.valueStart:s.valueEnd], value, data[s.valueEnd:]))
		case slices.Equal(rest, key) && len(s.items) == 0:
			insert(after(s, '['), value)
		case slices.Equal(rest, key) && bytes.ContainsRune(data[s.end:s.items[0].start], '\n'):
			// On a line of its own, it takes no other entry's comment.
			first := data[lineStart(data, s.items[0].start):]
			insert(after(s, '\n'), string(first[:len(first)-len(bytes.TrimLeft(first, " \t"))])+value+",\n")
		case slices.Equal(rest, key):
			insert(s.items[len(s.items)-1].end, ", "+value)
		case s.kind == unstable.Table && len(rest) < len(key) && slices.Equal(rest, key[:len(rest)]):
			line := strings.Join(key[len(rest):], ".") + " = [" + value + "]"
			insert(after(s, '\n'), line+"\n")
			insert(after(s, '{'), " "+line+",")
		case len(rest) == len(key) && slices.Equal(rest[:last], key[:last]):
			// Beside a sibling that is written with dots.
			start := lineStart(data, s.start)
			insert(start, string(data[start:s.start])+key[last]+" = ["+value+"]\n")
		}
	}
	gap := "\n"
	if len(data) == 0 {
		gap = ""
	}
	heading := strings.Join(key[:last], ".")
	if e.Repo != "" {
		heading = "repo." + quote(e.Repo) + "." + heading
	}
	insert(len(data), fmt.Sprintf("%s[%s]\n%s = [%s]\n", gap, heading, key[last], value))
	return candidates
}

func lineStart(data []byte, at int) int { return bytes.LastIndexByte(data[:at], '\n') + 1 }

func (e Edit) removal(data []byte, settings []setting) []byte {
	for _, s := range slices.Backward(settings) {
		if !slices.Equal(s.key, e.List.key()) {
			continue
		} else if s.kind == unstable.String && e.is(s.text) {
			data = slices.Concat(data[:s.valueStart], []byte("[]"), data[s.valueEnd:])
		}
		for _, item := range slices.Backward(s.items) {
			if !e.is(item.text) {
				continue
			}
			before, after := data[:item.start], data[item.end:]
			if rest, ok := bytes.CutPrefix(bytes.TrimLeft(after, " \t\n"), []byte(",")); ok {
				after = bytes.TrimLeft(rest, " \t")
			} else {
				before = bytes.TrimSuffix(before, []byte(", "))
			}
			if start := lineStart(before, len(before)); len(bytes.TrimSpace(before[start:])) == 0 && bytes.HasPrefix(after, []byte("\n")) {
				before, after = before[:start], after[1:]
			}
			data = slices.Concat(before, after)
		}
	}
	return data
}

func quote(s string) string {
	out := []byte{'"'}
	for _, b := range []byte(s) {
		switch {
		case b == '"' || b == '\\':
			out = append(out, '\\', b)
		case b < ' ' || b == 0x7f:
			out = fmt.Appendf(out, `\u%04x`, b)
		default:
			out = append(out, b)
		}
	}
	return string(append(out, '"'))
}

// savedAs gives edited the line endings and the byte-order mark of original.
func savedAs(original, edited []byte) []byte {
	if bytes.Contains(original, []byte("\r\n")) {
		edited = bytes.ReplaceAll(edited, []byte("\n"), []byte("\r\n"))
	}
	if mark := []byte("\ufeff"); bytes.HasPrefix(original, mark) {
		edited = append(mark, edited...)
	}
	return edited
}

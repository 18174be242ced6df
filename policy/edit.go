package policy

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// An Edit changes one entry of a list in a [repo] table. It keeps the rest of the file as it is, comments included.
type Edit struct {
	Repo   string // as in [Layer.Repos]
	List   List
	Value  string
	Remove bool
}

// Apply returns the new text of the file called name. UTF-16 comes back as UTF-8.
func (e Edit) Apply(name string, original []byte) ([]byte, error) {
	layer, err := Parse(name, original)
	if err != nil || e.holds(layer) {
		return original, err
	}
	data, _ := toUTF8(name, original) // Parse has checked both
	settings, _ := flatten(name, data)
	settings = slices.DeleteFunc(settings, func(s setting) bool { return len(s.key) < 2 || s.key[0] != "repo" || path.Clean(s.key[1]) != e.Repo })
	candidates := e.additions(data, settings)
	if e.Remove {
		candidates = [][]byte{e.removal(data, settings)}
	}
	// TOML has many ways to write one table, so each way to edit it is tried and checked.
	for _, edited := range candidates {
		if layer, err = Parse(name, edited); err == nil && e.holds(layer) {
			return savedAs(original, edited), nil
		}
	}
	prob := problemf("%s cannot be changed for %q", e.List, e.Value).at(name)
	if err != nil {
		prob.cause += ": " + strings.TrimPrefix(err.Error(), name+":")
	}
	return nil, prob.fix("edit the file by hand")
}

// holds reports whether l is as the edit would have it.
func (e Edit) holds(l *Layer) bool {
	table := l.Repo(e.Repo)
	has := table != nil && slices.ContainsFunc(table.Entries(e.List), func(entry Entry) bool { return entry.Value == e.Value })
	return has != e.Remove
}

func (e Edit) additions(data []byte, settings []setting) (candidates [][]byte) {
	key, value := e.List.key(), quote(e.Value)
	insert := func(at int, text string) {
		candidates = append(candidates, slices.Concat(data[:at], []byte(text), data[at:]))
	}
	if !bytes.HasSuffix(data, []byte("\n")) && len(data) > 0 {
		data = slices.Concat(data, []byte("\n"))
	}
	after := func(s setting, b byte) int { return s.end + bytes.IndexByte(data[s.end:], b) + 1 }
	for _, s := range slices.Backward(settings) {
		switch rest := s.key[2:]; {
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
		case len(rest) == len(key) && rest[0] == key[0]:
			// Beside a sibling that is written with dots.
			start := lineStart(data, s.start)
			insert(start, string(data[start:s.start])+key[1]+" = ["+value+"]\n")
		}
	}
	gap := "\n"
	if len(data) == 0 {
		gap = ""
	}
	insert(len(data), fmt.Sprintf("%s[repo.%s.%s]\n%s = [%s]\n", gap, quote(e.Repo), key[0], key[1], value))
	return candidates
}

func lineStart(data []byte, at int) int { return bytes.LastIndexByte(data[:at], '\n') + 1 }

func (e Edit) removal(data []byte, settings []setting) []byte {
	for _, s := range slices.Backward(settings) {
		for _, item := range slices.Backward(s.items) {
			if !slices.Equal(s.key[2:], e.List.key()) || item.text != e.Value && strings.Join(strings.Fields(item.text), " ") != e.Value {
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

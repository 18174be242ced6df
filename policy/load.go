package policy

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
)

const maxFileSize = 1 << 20

// Load reads the policy file at path. If there is none, the error wraps fs.ErrNotExist.
func Load(path string) (*Layer, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	return Parse(path, data)
}

// Parse reads the text of a policy file. Its rules are known as "name:line".
// It can extend only built-in presets.
func Parse(name string, data []byte) (*Layer, error) { return ParseWith(name, data, nil) }

func parseAlone(name string, data []byte) (*Layer, *problem) {
	if len(data) > maxFileSize {
		return nil, problemf("a policy file may hold 1 MB at most").at(name).fix("check that this is the file you meant")
	}
	data, prob := toUTF8(name, data)
	if prob != nil {
		return nil, prob
	}
	settings, prob := flatten(name, data)
	if prob != nil {
		return nil, prob
	}
	l := &Layer{name: name, digest: sha256.Sum256(data)}
	// A newer file should be refused for its version, not for its first new key.
	for _, s := range settings {
		if len(s.key) == 1 && s.key[0] == "version" {
			if prob := checkVersion(l, s); prob != nil {
				return nil, prob.at(s.rule)
			}
		}
	}
	for _, s := range settings {
		if prob := l.set(s); prob != nil {
			return nil, prob.at(s.rule)
		}
	}
	if prob := l.complete(); prob != nil {
		return nil, prob
	}
	// Only the decoder knows TOML's rules on keys that are defined twice.
	if err := toml.Unmarshal(data, new(map[string]any)); err != nil {
		return nil, syntaxProblem(name, err)
	}
	return l, nil
}

// complete checks the tables that need certain keys.
func (l *Layer) complete() *problem {
	for _, r := range l.rules {
		if !r.hasHost || !r.decided {
			return problemf("a rule needs a host and a verdict").at(r.Rule).fix(`write host = "api.example.com" and verdict = "allow", "ask" or "deny"`)
		}
	}
	for _, s := range l.secrets {
		if prob := s.complete(); prob != nil {
			return prob.at(s.Rule)
		}
	}
	for _, s := range l.servers {
		if prob := s.complete(); prob != nil {
			return prob.at(s.Rule)
		}
	}
	for _, t := range l.tests {
		if prob := t.complete(); prob != nil {
			return prob.at(t.Rule)
		}
	}
	l.indexRules()
	for _, root := range l.Repos() {
		if prob := l.repos[root].complete(); prob != nil {
			return prob
		}
	}
	return nil
}

func syntaxProblem(name string, err error) *problem {
	if de, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := de.Position()
		name = fmt.Sprintf("%s:%d", name, line)
	}
	cause := strings.TrimPrefix(err.Error(), "toml: ")
	// The parser names only the first byte of such a character.
	if strings.Contains(cause, "U+00E2") || strings.Contains(cause, "U+00C2") {
		cause = "this line has a curly quote, a special space or a dash where TOML needs a plain one"
	}
	return problemf("%s", cause).at(name).
		fix(`the file is TOML: each table and key appears once, text goes in straight quotes, and a list looks like ["a", "b"]`)
}

// toUTF8 undoes what editors do to a file: byte-order marks, UTF-16 and other line endings.
func toUTF8(name string, data []byte) ([]byte, *problem) {
	if len(data) >= 2 {
		order, wide := unicode.LittleEndian, true
		switch {
		case data[0] == 0xfe && data[1] == 0xff, data[0] == 0:
			order = unicode.BigEndian
		case data[0] == 0xff && data[1] == 0xfe, data[1] == 0:
		default:
			wide = false
		}
		if wide {
			decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
			if err != nil || bytes.ContainsAny(decoded, "\x00\ufffd") {
				return nil, problemf("this is neither UTF-8 nor UTF-16 text").at(name).fix("save the file as UTF-8")
			}
			data = decoded
		}
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	if !bytes.Contains(data, []byte("\n")) {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	n := 0
	for line := range bytes.Lines(data) {
		if n++; !utf8.Valid(line) {
			return nil, problemf("this line is not UTF-8").at(fmt.Sprintf("%s:%d", name, n)).fix("save the file as UTF-8")
		}
	}
	return data, nil
}

package agents

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"github.com/oxpen/oxpen/internal/redact"
)

// A tree is a settings file. Its form is the agent's own, so its values have no type of ours.
type tree = map[string]any

func isSettings(name string) bool {
	ext := path.Ext(name)
	return ext == ".json" || ext == ".jsonc" || ext == ".toml"
}

// Agents take comments and trailing commas in JSON. Each pattern keeps its groups.
var leniencies = sync.OnceValue(func() []*regexp.Regexp {
	const quoted = `("(?:\\.|[^"\\])*")|`
	return []*regexp.Regexp{regexp.MustCompile(quoted + `//.*|/\*(?s:.*?)\*/`), regexp.MustCompile(quoted + `,(\s*[]}])`)}
})

func decode(name string, data []byte) (tree, error) {
	t := tree{}
	if data = plain(data); !isSettings(name) {
		return nil, errors.New("it is neither JSON nor TOML")
	} else if path.Ext(name) == ".toml" || len(bytes.TrimSpace(data)) == 0 {
		return t, toml.Unmarshal(data, &t)
	}
	if !json.Valid(data) {
		for _, re := range leniencies() {
			data = re.ReplaceAll(data, []byte("${1}${2}"))
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&t); err != nil {
		return nil, fmt.Errorf("it is no JSON object: %w", err)
	} else if t == nil {
		return nil, errors.New("it is no JSON object")
	}
	return t, nil
}

func encode(name string, t tree) ([]byte, error) {
	if path.Ext(name) == ".toml" {
		return toml.Marshal(t)
	}
	return json.MarshalIndent(t, "", "  ")
}

// rewrite returns a copy with each key and each text changed. A text in a list has the one before it for its key.
func rewrite(key string, value any, keys func(string) string, texts func(key, text string) string) any {
	switch v := value.(type) {
	case string:
		return texts(key, v)
	case []any:
		out := make([]any, len(v))
		for i, item := range v {
			out[i] = rewrite(key, item, keys, texts)
			key, _ = item.(string)
		}
		return out
	case tree:
		out := tree{}
		for k, item := range v {
			out[keys(k)] = rewrite(k, item, keys, texts)
		}
		return out
	}
	return value
}

func same(s string) string { return s }

// merge lays over on top of t. Tables are joined, but for one named whole, and all else is replaced.
func merge(t, over tree, whole string) {
	for key, value := range over {
		below, ok1 := t[key].(tree)
		if above, ok2 := value.(tree); ok1 && ok2 && key != whole {
			merge(below, above, whole)
		} else {
			t[key] = value
		}
	}
}

// lookUp returns the text at a dotted key, or "". In the key, {name} stands for the text at name.
func lookUp(t tree, key string) string {
	var value any = t
	for part := range strings.SplitSeq(key, ".") {
		if name := strings.Trim(part, "{}"); name != part {
			part = lookUp(t, name)
		}
		table, _ := value.(tree)
		value = table[part]
	}
	text, _ := value.(string)
	return text
}

// configures matches the files within a plugin that may hold keys.
var configures = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`mcp|extension|settings|^config`) })

// withheld stands for a key that no secret brokers.
const withheld = "withheld-by-oxpen"

var keyLabel = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(token|secret|passw(or)?d|passphrase|[-_]pat|key|authorization|cookie|credentials?)$`)
})

var reference = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\w+ )?(\$[A-Z_][A-Z0-9_]*|\$\{.*}|\{(env|file):.*})$|^~?/[\w.-]+/[\w./-]*$`)
})

// withhold takes the credentials out of one setting. A reference to a variable or a file is none.
func withhold(key, text string) string {
	refers := reference().MatchString(text) || key == "env_key" || key == "key"
	if address, query, ok := strings.Cut(text, "?"); ok && strings.Contains(address, "://") {
		parameters := strings.Split(query, "&")
		for i, parameter := range parameters {
			parameters[i] = withhold("", "_"+parameter)[1:]
		}
		return withhold("", address) + "?" + strings.Join(parameters, "&")
	}
	if len(text) >= 8 && !refers && keyLabel().MatchString(key) {
		return withheld
	} else if name, value, ok := strings.Cut(strings.Replace(text, ": ", "=", 1), "="); ok && !strings.Contains(name, " ") && withhold(name, value) == withheld {
		return text[:len(text)-len(value)] + withheld
	}
	return redact.Tokens(text, withheld)
}

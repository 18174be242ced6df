package policy

import (
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// A Statement is one thing that a layer says, as it was written: a value, an item of a list, or a table
// that counts only as a whole, such as a rule, a secret or a server.
type Statement struct {
	Key   string `json:"key"`   // such as "network.allow", "env.set.CI" or "secrets.TOKEN"
	Value string `json:"value"` // of such a table, its fields as TOML
	Rule  string `json:"rule"`  // where it stands
}

// Statements lists all that l and the files that it extends say, lowest first, but for tests and the [repo] and [preset] tables.
func (l *Layer) Statements() (all []Statement) {
	for _, part := range l.parts() {
		tables := map[string]int{}
		for _, s := range part.settings {
			name, depth := s.name(), len(s.key)
			whole := s.key[0] == "secrets" || s.key[0] == "mcp" || depth > 1 && s.key[1] == "rule"
			switch {
			case slices.Contains([]string{"version", "test", "preset"}, s.key[0]):
			case whole && depth > 1 && (depth > 2 || s.kind != unstable.Array):
				table := strings.Join(s.key[:2], ".")
				if _, known := tables[table]; !known || s.kind == unstable.ArrayTable {
					tables[table], all = len(all), append(all, Statement{Key: table, Rule: s.rule})
				}
				if fields := &all[tables[table]].Value; depth > 2 && s.kind != unstable.Table {
					*fields = strings.TrimPrefix(*fields+", "+s.field(), ", ")
				}
			case s.kind == unstable.Array:
				for _, item := range s.items {
					all = append(all, Statement{name, item.text, item.rule})
				}
			case s.kind != unstable.Table:
				all = append(all, Statement{name, s.text, s.rule})
			}
		}
	}
	return all
}

// field writes a setting of a two-part table as it would stand within it.
func (s setting) field() string {
	key := slices.Clone(s.key[2:])
	for i, part := range key {
		if !validVariable(part) {
			key[i] = quote(part)
		}
	}
	return strings.Join(key, ".") + " = " + s.literal()
}

func (s setting) literal() string {
	if s.kind == unstable.String {
		return quote(s.text)
	} else if s.kind != unstable.Array {
		return s.text
	}
	items := make([]string, len(s.items))
	for i, item := range s.items {
		items[i] = item.literal()
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func (l *Layer) noteFlag(key string, e Entry) {
	l.settings = append(l.settings, setting{key: strings.Split(key, "."), kind: unstable.String, text: e.Value, rule: e.Rule})
}

package policy

import (
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// A setting is a key with its whole path and its line, whether it was written
// under a table, with dots or inline. The decoder's own result has no lines.
type setting struct {
	key   []string
	rule  string
	kind  unstable.Kind
	text  string    // of a scalar
	items []setting // of an array

	start, end           int // of the last key in the file, or of an item
	valueStart, valueEnd int // of a string or a number
}

type flattener struct {
	name     string
	newlines []int
	settings []setting
}

// maxNesting is far beyond any policy, and keeps the parser's recursion shallow.
const maxNesting = 1000

func flatten(name string, data []byte) ([]setting, *problem) {
	f := flattener{name: name}
	depth := 0
	for i, b := range data {
		switch b {
		case '\n':
			f.newlines = append(f.newlines, i)
		case '[', '{':
			if depth++; depth > maxNesting {
				return nil, problemf("brackets are nested more than %d deep", maxNesting).at(name).fix("check that this is the file you meant")
			}
		case ']', '}':
			depth = max(0, depth-1)
		}
	}
	var p unstable.Parser
	p.Reset(data)
	var table []string
	for p.NextExpression() {
		node := p.Expression()
		if node.Kind == unstable.KeyValue {
			f.keyValue(table, node)
			continue
		}
		s := f.keyed(nil, node)
		s.kind, table = node.Kind, s.key
		f.settings = append(f.settings, s)
	}
	if err := p.Error(); err != nil {
		if located := toml.Unmarshal(data, new(map[string]any)); located != nil {
			err = located
		}
		return nil, syntaxProblem(name, err)
	}
	return f.settings, nil
}

func (f *flattener) keyed(parent []string, node *unstable.Node) setting {
	s := setting{key: slices.Clone(parent)}
	for it := node.Key(); it.Next(); {
		s.key = append(s.key, string(it.Node().Data))
		f.place(&s, it.Node())
	}
	return s
}

func (f *flattener) place(s *setting, node *unstable.Node) {
	s.start, s.end = int(node.Raw.Offset), int(node.Raw.Offset+node.Raw.Length)
	s.rule = fmt.Sprintf("%s:%d", f.name, sort.SearchInts(f.newlines, s.start)+1)
}

func (f *flattener) keyValue(parent []string, node *unstable.Node) {
	s, value := f.keyed(parent, node), node.Value()
	s.kind, s.text = value.Kind, string(value.Data)
	if value.Kind == unstable.InlineTable {
		s.kind = unstable.Table
		f.settings = append(f.settings, s)
		for it := value.Children(); it.Next(); {
			f.keyValue(s.key, it.Node())
		}
		return
	}
	if value.Kind == unstable.String || value.Kind == unstable.Integer {
		s.valueStart, s.valueEnd = int(value.Raw.Offset), int(value.Raw.Offset+value.Raw.Length)
	}
	if f.tables(s, value) {
		return
	}
	for it := value.Children(); it.Next(); {
		item := setting{key: s.key, rule: s.rule, kind: it.Node().Kind, text: string(it.Node().Data)}
		if item.kind == unstable.String || item.kind == unstable.Integer {
			f.place(&item, it.Node())
		}
		s.items = append(s.items, item)
	}
	f.settings = append(f.settings, s)
}

// tables reads a list of inline tables as if each had a [[heading]].
func (f *flattener) tables(s setting, list *unstable.Node) bool {
	var items []*unstable.Node
	for it := list.Children(); it.Next(); {
		if items = append(items, it.Node()); it.Node().Kind != unstable.InlineTable {
			return false
		}
	}
	for _, item := range items {
		s.kind = unstable.ArrayTable
		f.place(&s, item)
		f.settings = append(f.settings, s)
		for it := item.Children(); it.Next(); {
			f.keyValue(s.key, it.Node())
		}
	}
	return len(items) > 0
}

func (s setting) name() string { return strings.Join(s.key, ".") }

// each calls add for the items of a list, or for one string in its place.
func (s setting) each(add func(Entry) *problem) *problem {
	notAList := func(rule string) *problem {
		return problemf("%s must be a list of strings", s.name()).at(rule).fix(fmt.Sprintf(`write %s = ["first", "second"]`, s.key[len(s.key)-1]))
	}
	if s.kind == unstable.String {
		// Several entries in one string would be read as one that matches nothing.
		if strings.Contains(s.text, ",") && !strings.Contains(s.text, "{") {
			return notAList(s.rule)
		}
		s.items = []setting{s}
	} else if s.kind != unstable.Array {
		return notAList(s.rule)
	}
	for _, item := range s.items {
		if item.kind != unstable.String {
			return notAList(item.rule)
		}
		if prob := add(Entry{item.text, item.rule}); prob != nil {
			return prob.at(item.rule)
		}
	}
	return nil
}

// some is each for a list that would mean nothing, or everything, if it were empty.
func (s setting) some(add func(Entry) *problem) *problem {
	if s.kind == unstable.Array && len(s.items) == 0 {
		return problemf("%s is empty", s.name()).fix("give it an entry, or remove it")
	}
	return s.each(add)
}

func (s setting) toText(to *string) *problem {
	if *to = strings.TrimSpace(s.text); s.kind != unstable.String {
		return problemf("%s must be text", s.name()).fix("put it in quotes")
	}
	return nil
}

func (s setting) toSwitch(to *Switch) *problem {
	if s.kind != unstable.Bool {
		return problemf("%s must be true or false", s.name()).fix("write it without quotes")
	}
	*to = Switch{s.text == "true", s.rule}
	return nil
}

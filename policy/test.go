package policy

import (
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// A Subject is a kind of thing that a policy has a verdict on.
type Subject string

// The subjects, by their keys in a test.
const (
	OfHost    Subject = "host"
	OfURL     Subject = "url"
	OfCommand Subject = "command"
	OfPath    Subject = "path"
	// OfRegistry is a download from whichever registry a developer's toolchain uses.
	OfRegistry Subject = "registry"
)

// A Test is one [[test]]: the verdict that a file's authors expect.
type Test struct {
	Subject Subject
	Target  string
	// Action is a URL's method, or "read" or "write" for a path. It may be empty.
	Action string
	Expect Verdict
	Rule   string

	actionKey string
	expects   bool
}

// Tests returns the file's own, and none of those that it extends.
func (l *Layer) Tests() []*Test { return l.tests }

var testFields = []string{"host", "url", "command", "path", "registry", "method", "access", "expect"}

func (l *Layer) setTest(s setting) *problem {
	switch {
	case len(s.key) == 1 && s.kind == unstable.ArrayTable:
		l.tests = append(l.tests, &Test{Rule: s.rule})
		return nil
	case len(s.key) == 1 && s.kind == unstable.Array && len(s.items) == 0:
		return nil
	case len(s.key) == 1 || len(l.tests) == 0:
		return problemf("test must be a list of tables").fix("write [[test]], with two brackets, above each test")
	case len(s.key) > 2 || !slices.Contains(testFields, s.key[1]):
		return unknownField(s, testFields)
	}
	switch t, key := l.tests[len(l.tests)-1], s.key[1]; {
	case key == "expect":
		var d *Decision
		prob := s.toFallback(&d)
		if prob == nil {
			t.Expect, t.expects = d.Verdict, true
		}
		return prob
	case (key == "method" || key == "access") && t.actionKey == "":
		t.actionKey = key
		return s.toText(&t.Action)
	case t.Subject == "" && key != "method" && key != "access":
		t.Subject = Subject(key)
		return s.toText(&t.Target)
	}
	return problemf("a test is about one thing").fix("give " + s.key[1] + " a [[test]] of its own")
}

func (t *Test) complete() *problem {
	switch {
	case t.Target == "" || !t.expects:
		return problemf("a test needs a host, url, command, path or registry, and what to expect").fix(`write host = "example.com" and expect = "allow", "ask" or "deny"`)
	case t.Subject == OfRegistry && (!slices.Contains(toolchainNames, t.Target) || t.Target == "github"):
		return problemf("there is no toolchain %q", t.Target).fix("write node, go, python, rust or java")
	case t.actionKey == "method" && (t.Subject != OfURL || !slices.Contains(strings.Fields(methods), strings.ToUpper(t.Action))):
		return problemf("method is for a url, and %q is none of HTTP's", t.Action).fix(`write url = "https://example.com/" and method = "POST"`)
	case t.actionKey == "access" && (t.Subject != OfPath || t.Action != "read" && t.Action != "write"):
		return problemf("access is for a path, and is read or write").fix(`write path = "src/main.go" and access = "write"`)
	}
	return nil
}

package policy_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/policy"
)

func extending(files map[string]string) (*policy.Layer, error) {
	return policy.ParseWith("top.toml", []byte(files["top.toml"]), func(_, target string) (string, []byte, error) {
		name, _, _ := strings.Cut(target, "#")
		if file, ok := files[name]; ok {
			return name, []byte(file), nil
		}
		return "", nil, hint.With(fs.ErrNotExist, "make it")
	})
}

var pin = "#sha256=" + strings.Repeat("a", 64)

func TestExtendedFilesLieBeneath(t *testing.T) {
	files := map[string]string{
		"top.toml":         "extends = ['a.toml', 'https://t.test/b" + pin + "', 'a.toml']\nnetwork.allow = ['asked.test', 'denied.test']",
		"a.toml":           "extends = 'builtin:go'\nnetwork = { ask = 'asked.test', deny = 'denied.test', default = 'allow' }",
		"https://t.test/b": "network.default = 'deny'",
	}
	layer, err := extending(files)
	if err != nil {
		t.Fatal(err)
	}
	p := policy.Merge(layer)
	for name, want := range map[string]string{"asked.test": "allow top.toml:2", "denied.test": "deny a.toml:2", "other.test": "deny https://t.test/b:1"} {
		if d := p.Decide(host(t, name), 443); fmt.Sprint(d.Verdict, " ", d.Rule) != want {
			t.Errorf("%s: got %+v, want %s", name, d, want)
		}
	}
	files["a.toml"] += " "
	changed, _ := extending(files)
	if presets, _ := p.Toolchains(); fmt.Sprint(presets) != "[go]" || policy.Merge(changed).Hash() == p.Hash() {
		t.Errorf("the presets are %s, or the hash leaves out a.toml", presets)
	}
}

func TestExtendsRefuses(t *testing.T) {
	chain := func(length int) map[string]string {
		files := map[string]string{"top.toml": "extends = '1.toml'", fmt.Sprint(length, ".toml"): ""}
		for i := 1; i < length; i++ {
			files[fmt.Sprint(i, ".toml")] = fmt.Sprintf("extends = '%d.toml'", i+1)
		}
		return files
	}
	if _, err := extending(chain(8)); err != nil {
		t.Error(err)
	}
	for want, files := range map[string]map[string]string{
		"more than 8 deep":                        chain(9),
		"top.toml → a.toml → top.toml":            {"top.toml": "extends = 'a.toml'", "a.toml": "extends = 'top.toml'"},
		"top.toml:2: file does not exist":         {"top.toml": "\nextends = 'a.toml'"},
		"a.toml:1: unknown key":                   {"top.toml": "extends = 'a.toml'", "a.toml": "alow = 1"},
		"must be pinned":                          {"top.toml": "extends = 'https://t.test/b'"},
		"only an https URL":                       {"top.toml": "extends = 'http://t.test/b" + pin + "'"},
		"cannot extend one on this machine":       {"top.toml": "extends = 'https://t.test/b" + pin + "'", "https://t.test/b": "extends = '~/a.toml'"},
		"cannot have a [repo]":                    {"top.toml": "extends = 'a.toml'", "a.toml": "[repo.'/a']"},
		"a repo table can extend only built-in":   {"top.toml": "repo.'/a'.extends = 'a.toml'"},
		`"~/.aws/credentials" cannot be extended`: {"top.toml": "extends = '~/.aws/credentials'"},
		"builtin:node":                            {"top.toml": "extends = 'node'"},
	} {
		if _, err := extending(files); err == nil || hint.Of(err) == "" || !strings.Contains(err.Error()+hint.Of(err), want) {
			t.Errorf("got %v (%s), want %q and a remedy", err, hint.Of(err), want)
		}
	}
}

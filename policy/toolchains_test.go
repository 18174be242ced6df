package policy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/policy"
)

func TestToolchainsAddUpAndTheHighestSwitchCounts(t *testing.T) {
	off := "extends = ['builtin:go']\nnetwork.registries = false"
	if _, on := merge(t, off).Toolchains(); on {
		t.Error("registries = false left them on")
	}
	if names, on := merge(t, off, "extends = ['builtin:node']\nnetwork.registries = true").Toolchains(); !on || !slices.Equal(names, []string{"go", "node"}) {
		t.Errorf("got %q, %v", names, on)
	}
}

func TestParseAloneExtendsOnlyPresets(t *testing.T) {
	for file, want := range map[string]string{
		"extends = ['team/base.toml']": "can extend only built-in presets",
		"extends = ['builtin:nod']":    `no preset "builtin:nod"`,
		"extends = 1":                  "must be a list",
		"network.registries = 'no'":    "true or false",
	} {
		if _, err := policy.Parse("p", []byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", file, err, want)
		}
	}
}

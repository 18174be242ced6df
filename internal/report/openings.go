package report

import (
	"slices"

	"github.com/oxpen/oxpen/event"
)

// SetupOf returns what a Boundary event says of its run's set-up, which may be nothing.
func SetupOf(e event.Event) Setup {
	if e.Target != SandboxTarget {
		return Setup{}
	}
	f, _ := decode(e.Observed)
	return f.Setup
}

// Openings names, for a summary, the widest things that the runs of some Boundary events gave up.
func Openings(boundaries []event.Event) string {
	var found []string
	add := func(is bool, phrase string) {
		if is && !slices.Contains(found, phrase) {
			found = append(found, phrase)
		}
	}
	for _, e := range boundaries {
		s := SetupOf(e)
		shown := slices.Concat(s.Read, s.Show)
		add(len(shown) > 0, list(shown)+" shown")
		add(len(s.Write) > 0, list(s.Write)+" written through")
		add(len(s.Exposed) > 0, "a secret in "+list(s.Exposed))
		add(s.AnyHost != "", "any public host")
		add(len(s.HostPorts) > 0, "host port "+list(s.HostPorts))
		add(s.Nested, "nested")
		add(s.Clipboard, "clipboard")
		add(len(s.Servers) > 0, "MCP server "+list(s.Servers))
	}
	return phrases(found...)
}

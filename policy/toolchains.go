package policy

import (
	"slices"
	"strings"
)

var toolchainNames = []string{"node", "go", "python", "rust", "java", "github"}

// toolchains is what a layer says about the built-in presets.
type toolchains struct {
	extended   []string
	registries Switch
}

func (l *Layer) setExtends(s setting) *problem {
	choices := "builtin:" + strings.Join(toolchainNames, ", builtin:")
	return s.each(func(e Entry) *problem {
		name, builtin := strings.CutPrefix(strings.TrimSpace(e.Value), "builtin:")
		if !builtin {
			// The entry is left out of the message, because a URL may hold a password.
			return problemf("this release of oxpen cannot extend a file or a URL").fix("copy its rules here; extends takes " + choices)
		} else if !slices.Contains(toolchainNames, name) {
			return problemf("there is no preset %q", e.Value).fix("extends takes " + choices)
		}
		l.toolchains.extended = append(l.toolchains.extended, name)
		return nil
	})
}

func (l *Layer) setRegistries(s setting) *problem { return s.toSwitch(&l.toolchains.registries) }

// Toolchains names the presets that extends asks for, and says whether network.registries lets any preset apply.
func (p *Policy) Toolchains() (extended []string, registries bool) {
	registries = true
	for _, l := range slices.Backward(p.layers) {
		if extended = append(extended, l.toolchains.extended...); l.toolchains.registries.Rule != "" {
			registries = l.toolchains.registries.On
		}
	}
	return extended, registries
}

// Withholds reports whether network.deny or network.ask decides a host. A preset's rules would outrank the second.
func (p *Policy) Withholds(host Host, port uint16) bool {
	d := p.Decide(host, port)
	return d.Verdict != Allow && slices.ContainsFunc(p.layers, func(l *Layer) bool {
		_, asks := l.ask.find(host, port)
		_, denies := l.deny.find(host, port)
		return asks || denies
	})
}

package policy

import "slices"

var toolchainNames = []string{"node", "go", "python", "rust", "java", "github"}

// toolchains is what a layer says about the built-in presets.
type toolchains struct {
	extended   []string
	registries Switch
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
	for _, b := range p.bounds {
		its, allows := b.Toolchains()
		if registries = registries && allows; b.alone {
			extended = append(extended, its...)
		}
	}
	return extended, registries
}

// Withholds reports whether network.deny or network.ask decides a host. A preset's rules would outrank the second.
func (p *Policy) Withholds(host Host, port uint16) bool {
	if slices.ContainsFunc(p.bounds, func(b *Policy) bool { return b.Withholds(host, port) }) {
		return true
	}
	return p.decideAlone(host, port).Verdict != Allow && slices.ContainsFunc(p.layers, func(l *Layer) bool {
		_, asks := l.ask.find(host, port)
		_, denies := l.deny.find(host, port)
		return asks || denies
	})
}

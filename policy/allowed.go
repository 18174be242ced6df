package policy

// Allowed lists the entries of network.allow in all layers, as they were written. Another rule may outrank one.
func (p *Policy) Allowed() (entries []Entry) {
	for _, l := range p.layers {
		entries = append(entries, l.allowed...)
	}
	return entries
}

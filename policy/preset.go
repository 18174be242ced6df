package policy

// setPreset only notes the table. It says how to start an agent, and no decision depends on it.
func (l *Layer) setPreset(s setting) *problem {
	if l.preset == "" {
		l.preset = s.rule
	}
	return nil
}

// Preset says where the layer has a [preset] table, which only an agent's preset may, or else is empty.
func (l *Layer) Preset() string {
	if l == nil {
		return ""
	}
	for _, table := range l.repos {
		if table.preset != "" {
			return table.preset
		}
	}
	return l.preset
}

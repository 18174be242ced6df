package secrets

import "strings"

// Mark is Conceal for the history, where a placeholder would hide that the value itself was there.
// It also names the secrets that it found.
func (b *Broker) Mark(text string) (marked string, names []string) {
	for _, s := range b.all() {
		values, _, _ := s.state()
		for _, value := range values {
			if strings.Contains(text, value) {
				text, names = strings.ReplaceAll(text, value, "[redacted "+s.Name+"]"), append(names, s.Name)
			}
		}
	}
	return text, names
}

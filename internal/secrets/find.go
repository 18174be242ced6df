package secrets

import "github.com/oxpen/oxpen/internal/redact"

// Find is Conceal for a stream: it tells where text has a value, or ends in the start of one.
func (b *Broker) Find(text []byte) (spans []redact.Span) {
	for _, s := range b.all() {
		values, _, _ := s.state()
		for _, value := range values {
			spans = append(spans, redact.Known(text, value)...)
		}
	}
	return spans
}

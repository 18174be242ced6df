package session

import (
	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/report"
	"github.com/oxpen/oxpen/internal/secrets"
)

// brokers yields the agent's, and that of each MCP server.
func (r *run) brokers(yield func(*secrets.Broker) bool) {
	if !yield(r.secrets) {
		return
	}
	for _, s := range r.servers {
		if !yield(s.secrets) {
			return
		}
	}
}

// conceal takes the run's secrets out of the host's text.
func (r *run) conceal(text string) string {
	for b := range r.brokers {
		text = b.Conceal(text)
	}
	return text
}

// marker returns conceal for the sandbox's text, in which no secret should be. It raises an alert for each, once.
func (r *run) marker(rec *recorder) func(string) string {
	return func(text string) string {
		for b := range r.brokers {
			var names []string
			text, names = b.Mark(text)
			for _, name := range names {
				if _, told := r.secretsSeen.LoadOrStore(name, true); !told {
					_ = rec.note(event.Event{ // the next event meets a failure
						Kind: event.Alert, Target: report.SecretAlert, Reason: "the sandbox has the real value of " + name + ", not only its placeholder",
						Hint: "replace the secret, and take it out of the checkout or hide its file with files.hide",
					})
				}
			}
		}
		return text
	}
}

package gateway

import (
	"fmt"
	"sync"

	"github.com/oxpen/oxpen/event"
)

// alarms raises each alert once in a run.
type alarms struct {
	mu     sync.Mutex
	raised map[string]bool
}

const maxAlarms = 100

func (g *Gateway) alert(target, reason, rule string) {
	a := &g.alarms
	a.mu.Lock()
	fresh := !a.raised[target] && len(a.raised) < maxAlarms
	if a.raised == nil {
		a.raised = map[string]bool{}
	}
	if fresh {
		a.raised[target] = true
	}
	a.mu.Unlock()
	if fresh {
		_ = g.recorder.Record(event.Event{Kind: event.Alert, Target: target, Reason: reason, Rule: rule}) // the next event meets a failure
	}
}

// lookForStrays takes what the sandbox sends on a link, as far as that can be read.
func (l *link) lookForStrays(sent []byte) {
	for _, name := range l.Secrets.Strays(l.host, l.port, string(sent)) {
		l.alert(name+" to "+l.host.String(), fmt.Sprintf("the sandbox tried to send the placeholder of %s to %s; the secret itself stayed here", name, l.host), "")
	}
}

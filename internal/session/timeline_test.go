package session

import (
	"testing"
	"time"
)

func TestCommandAt(t *testing.T) {
	start := time.Now().Add(-time.Hour)
	at := func(second int) time.Time { return start.Add(time.Duration(second) * time.Second) }
	line := newTimeline("agent")
	line.start(2, 1, "agent")
	for i, c := range []struct {
		line               string
		parent, from, till int
	}{{"server", 2, 0, 0}, {"make", 2, 100, 200}, {"cc a", 4, 110, 130}, {"cc b", 4, 120, 140}} {
		line.start(3+i, c.parent, c.line)
		if line.commands[i].began = at(c.from); c.till > 0 {
			line.commands[i].ended = at(c.till)
		}
	}
	for second, want := range map[int]string{5: "server", 50: "agent", 105: "make", 115: "cc a", 125: "make", 135: "cc b", 250: "agent"} {
		if got := line.commandAt(at(second)); got != want {
			t.Errorf("at %d s it names %q, want %q", second, got, want)
		}
	}
}

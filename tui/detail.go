package tui

import (
	"slices"

	tea "charm.land/bubbletea/v2"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/text"
)

// The dashboard keeps only the latest of each. `oxpen log` has all.
const (
	maxEvents  = 2000
	maxTallies = 200
	maxTarget  = 400 // characters
)

// A detail is what is known of the chosen session.
type detail struct {
	id     string
	cancel func()
	next   func() ([]event.Event, error)

	events                []event.Event
	commands, connections int
	hosts, refusals       []tally // the latest first
	files                 []File
	filesErr              error
}

// A tally counts the events with one target, and keeps the last.
type tally struct {
	event.Event
	count int
}

func (s *detail) read() tea.Msg {
	events, err := s.next()
	return eventsRead{s, events, err}
}

func (s *detail) add(events []event.Event) {
	for _, e := range events {
		e.Target = text.Abridge(e.Target, maxTarget)
		switch e.Kind {
		case event.DNS, event.Result, event.Recording:
			continue // the connection says enough
		case event.Exec:
			s.commands++
		case event.Connect:
			s.connections++
			s.hosts = counted(s.hosts, e)
		default:
		}
		if e.Denied() && e.Kind != event.Approval && e.Kind != event.Limit {
			s.refusals = counted(s.refusals, e)
		}
		s.events = append(s.events, e)
	}
	s.events = s.events[max(len(s.events)-maxEvents, 0):]
}

func counted(tallies []tally, e event.Event) []tally {
	latest := tally{e, 1}
	if i := slices.IndexFunc(tallies, func(t tally) bool { return t.Target == e.Target }); i >= 0 {
		latest.count += tallies[i].count
		tallies = slices.Delete(tallies, i, i+1)
	}
	return slices.Insert(tallies[:min(len(tallies), maxTallies-1)], 0, latest)
}

// Package budget counts what a run uses against its limits.
//
// It warns at 80% and reports the stop at 100%, once each. Stopping is its caller's business.
package budget

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/policy"
)

// A Budget is safe for concurrent use. A nil one limits nothing.
type Budget struct {
	tell   func(event.Event)
	mu     sync.Mutex
	meters []*meter
}

type meter struct {
	policy.Limit
	used         int64
	warned, full bool
}

// New returns a budget that passes its warnings and stops to tell.
func New(limits []policy.Limit, tell func(event.Event)) *Budget {
	b := &Budget{tell: tell}
	for _, limit := range limits {
		b.meters = append(b.meters, &meter{Limit: limit})
	}
	return b
}

// Amount writes a quantity of a resource for people.
func Amount(r policy.Resource, n int64) string {
	switch {
	case r == policy.Time:
		d := time.Duration(n).Round(100 * time.Millisecond)
		if d >= 10*time.Second {
			d = d.Round(time.Second)
		}
		return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
	case r.InBytes():
		return text.Size(n)
	}
	return fmt.Sprint(n)
}

func (m *meter) decision() policy.Decision {
	key := string(m.Resource)
	if m.Hosts != "" {
		key = fmt.Sprintf("hosts.%q.%s", m.Hosts, key)
	}
	return policy.Decision{
		Rule: m.Rule, Reason: fmt.Sprintf("this run has reached its limit on %s, %s", m.Name(), Amount(m.Resource, m.Allowed)),
		Hint: fmt.Sprintf("each run has a new budget; for more in one, raise limits.%s in the policy", key),
	}
}

// set returns what there is to tell.
func (m *meter) set(used int64, full bool) (events []event.Event) {
	m.used = used
	unit := int64(1)
	if m.Resource == policy.Time {
		unit = int64(time.Second)
	}
	var e event.Event
	switch full = full || used >= m.Allowed; {
	case full && !m.full:
		e = event.Decided(event.Limit, m.Name(), m.decision())
	case !m.warned && float64(used) >= 0.8*float64(m.Allowed):
		e = event.Event{Kind: event.Limit, Target: m.Name(), Rule: m.Rule, Reason: fmt.Sprintf("this run has used %d%% of its limit on %s: %s of %s",
			int(100*float64(used)/float64(m.Allowed)), m.Name(), Amount(m.Resource, used), Amount(m.Resource, m.Allowed))}
	default:
		return nil
	}
	m.warned, m.full, e.Used, e.Allowed = true, full, used/unit, m.Allowed/unit
	return []event.Event{e}
}

// locked tells outside the lock, since that may write to the disk.
func (b *Budget) locked(f func() []event.Event) {
	b.mu.Lock()
	events := f()
	b.mu.Unlock()
	for _, e := range events {
		b.tell(e)
	}
}

// Level takes a reading of what is in use now, and reports whether that is all that may be.
func (b *Budget) Level(r policy.Resource, used int64) (full bool) {
	b.locked(func() (events []event.Event) {
		for _, m := range b.meters {
			if m.Resource == r {
				events, full = m.set(used, false), used >= m.Allowed
			}
		}
		return events
	})
	return full
}

// A Gauge is one limit, and how much of it is used.
type Gauge struct {
	Name          string
	Used, Allowed string
	Share         float64
	Default       bool // no layer has set it
}

// DefaultRule is the Rule of a limit that no layer has set.
const DefaultRule = "built-in limits"

// Gauges reads them all.
func (b *Budget) Gauges() (gauges []Gauge) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range b.meters {
		if m.Resource != policy.CPUs {
			share := float64(m.used) / float64(max(m.Allowed, 1))
			if m.full && m.Resource != policy.Processes {
				share = 1
			}
			gauges = append(gauges, Gauge{m.Name(), Amount(m.Resource, m.used), Amount(m.Resource, m.Allowed), min(share, 1), m.Rule == DefaultRule})
		}
	}
	return gauges
}

// An Account is the part of a budget that traffic to one host counts against.
type Account struct {
	budget *Budget
	meters []*meter
}

var traffic = []policy.Resource{policy.Requests, policy.Download, policy.Upload, policy.Tokens}

// For returns a host's account.
func (b *Budget) For(host policy.Host, port uint16) Account {
	if b == nil {
		return Account{}
	}
	a := Account{budget: b}
	for _, m := range b.meters {
		if slices.Contains(traffic, m.Resource) && m.Covers(host, port) {
			a.meters = append(a.meters, m)
		}
	}
	return a
}

// Limits reports whether a resource has a limit.
func (a Account) Limits(r policy.Resource) bool {
	return slices.ContainsFunc(a.meters, func(m *meter) bool { return m.Resource == r })
}

// Singles reports whether a resource has a limit that is for some hosts only.
func (a Account) Singles(r policy.Resource) bool {
	return slices.ContainsFunc(a.meters, func(m *meter) bool { return m.Resource == r && m.Hosts != "" })
}

// Begin counts a request or a connection, unless any limit has been reached.
func (a Account) Begin() *policy.Decision {
	if d := a.Stopped(traffic...); d != nil {
		return d
	}
	return a.Spend(policy.Requests, 1)
}

// Stopped says why there may be no more traffic, if one of the resources is used up.
func (a Account) Stopped(resources ...policy.Resource) (d *policy.Decision) {
	if len(a.meters) == 0 {
		return nil
	}
	a.budget.locked(func() []event.Event {
		for _, m := range a.meters {
			if (m.full || m.Allowed == 0) && slices.Contains(resources, m.Resource) {
				d = new(m.decision())
				return m.set(m.used, true)
			}
		}
		return nil
	})
	return d
}

// Spend counts n, unless that would pass a limit, which is then reached. Tokens count either way: they have been used.
func (a Account) Spend(r policy.Resource, n int64) *policy.Decision { return a.charge(r, n, true) }

// Afford is Spend for what is yet to be counted.
func (a Account) Afford(r policy.Resource, n int64) *policy.Decision { return a.charge(r, n, false) }

func (a Account) charge(r policy.Resource, n int64, counts bool) (d *policy.Decision) {
	if !a.Limits(r) {
		return nil
	}
	a.budget.locked(func() (events []event.Event) {
		for _, m := range a.meters {
			if m.Resource == r && r != policy.Tokens && (m.full || n > m.Allowed-m.used) {
				d = new(m.decision())
				return m.set(m.used, true)
			}
		}
		for _, m := range a.meters {
			if m.Resource == r && counts {
				events = append(events, m.set(m.used+n, false)...)
			}
		}
		return events
	})
	return d
}

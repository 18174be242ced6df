package session

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
)

func TestEachProcessHasOneResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rs results
		var got []string
		note := func(events ...event.Event) error {
			for _, e := range events {
				exit := "unknown"
				if e.Exit != nil {
					exit = fmt.Sprint(*e.Exit)
				}
				got = append(got, fmt.Sprintf("%d: %s after %v", e.Ref, exit, e.Duration))
			}
			return nil
		}
		refused := event.Decided(event.Exec, "", policy.Decision{})
		refused.Seq, refused.PID = 5, 13
		// Process 10 runs two programs.
		rs.expect([]event.Event{{Kind: event.Exec, Seq: 1, PID: 10}, {Kind: event.Exec, Seq: 2, PID: 10}, {Kind: event.Exec, Seq: 3, PID: 11}, {Kind: event.Exec, Seq: 4, PID: 12}, refused})
		time.Sleep(time.Second)
		rs.end(11, nil, note)
		// The status of this one comes only after the first write.
		time.Sleep(resultDelay - time.Millisecond)
		rs.end(10, nil, note)
		time.Sleep(10 * time.Millisecond)
		rs.reaped([]sandbox.Exit{{PID: 10, Code: 2}, {PID: 13, Code: 126}}, note)
		rs.finish(note)
		rs.end(12, nil, note)
		time.Sleep(time.Second)
		if want := []string{"3: unknown after 1", "2: 2 after 1.049"}; !slices.Equal(got, want) {
			t.Errorf("the results are %q", got)
		}
	})
}

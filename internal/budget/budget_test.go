package budget

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/policy"
)

func accounts(t *testing.T, limits string, tell func(event.Event)) (a, b Account) {
	t.Helper()
	layer, err := policy.Parse("policy", []byte("[limits]\n"+limits))
	if err != nil {
		t.Fatal(err)
	}
	budget := New(policy.Merge(layer).Limits, tell)
	hostA, _ := policy.ParseHost("a.test")
	hostB, _ := policy.ParseHost("b.test")
	return budget.For(hostA, 443), budget.For(hostB, 443)
}

func TestWarnsOnceAndStopsOnlyThatHost(t *testing.T) {
	var told []string
	a, b := accounts(t, `hosts."a.test".upload = "10KB"`, func(e event.Event) { told = append(told, fmt.Sprint(e.Used, e.Verdict != nil)) })
	for i, n := range []int64{7000, 1000, 1000, 2000, 1} {
		if stopped := a.Spend(policy.Upload, n) != nil; stopped != (i >= 3) {
			t.Errorf("spending %d: stopped is %t", n, stopped)
		}
	}
	if a.Begin() == nil || b.Begin() != nil || b.Spend(policy.Upload, 1e9) != nil || !slices.Equal(told, []string{"8000 false", "9000 true"}) {
		t.Errorf("told %q", told)
	}
}

func TestParallelRequestsGetExactlyTheLimit(t *testing.T) {
	a, _ := accounts(t, "requests = 50", func(event.Event) {})
	var passed atomic.Int32
	var asking sync.WaitGroup
	for range 200 {
		asking.Go(func() {
			if a.Begin() == nil {
				passed.Add(1)
			}
		})
	}
	if asking.Wait(); passed.Load() != 50 {
		t.Errorf("%d passed", passed.Load())
	}
}

func TestTimeReadsAsItWasWritten(t *testing.T) {
	for _, want := range []string{"800ms", "1.5s", "40s", "10m", "1h", "1h30m", "2h5s"} {
		d, _ := time.ParseDuration(want)
		if got := Amount(policy.Time, int64(d+time.Microsecond)); got != want {
			t.Errorf("%s reads %s", want, got)
		}
	}
}

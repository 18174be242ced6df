package report

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/policy"
)

func sealed() Facts {
	return Facts{Kernel: Kernel{
		Release: "6.12", Namespaces: Names{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"}, Interfaces: Names{"lo"}, Mounts: 30, Writable: 7, Workspace: "overlay",
		Capabilities: new(uint64), NoNewPrivs: true, Filters: 1, LandlockABI: 6, LandlockRefuses: true,
		Credentials: Lookup{Sought: 30}, Hidden: Lookup{Sought: 1}, Own: Lookup{Sought: 3},
	}, Setup: Setup{Hidden: 1}}
}

func allowed(kind event.Kind, target string) event.Event {
	return event.Decided(kind, target, policy.Decision{Verdict: policy.Allow})
}

func runOf(middle ...event.Event) []event.Event {
	return slices.Concat([]event.Event{{Kind: event.Start}}, middle, []event.Event{{Kind: event.Exec}, {Kind: event.End}})
}

func reportOf(runs ...[]event.Event) []Claim {
	var b Builder
	for i, e := range slices.Concat(runs...) {
		if e.Seq = int64(i + 1); e.Kind != "" {
			b.Add(e)
		}
	}
	return b.Claims()
}

func claimOn(t *testing.T, claims []Claim, words string) Claim {
	t.Helper()
	i := slices.IndexFunc(claims, func(c Claim) bool { return strings.Contains(c.Claim, words) })
	if i < 0 {
		t.Fatalf("no claim has %q", words)
	}
	return claims[i]
}

func TestAClaimIsEvidencedOnlyByItsOwnObservation(t *testing.T) {
	for i, c := range []struct {
		claim string
		spoil func(*Kernel)
		want  State
	}{
		{"processes", func(k *Kernel) { k.Namespaces = k.Namespaces[1:] }, Assumed},
		{"checkout", func(k *Kernel) { k.Workspace = "" }, Assumed},
		{"No write", func(k *Kernel) { k.Mounts = 0 }, Assumed},
		{"No write", func(k *Kernel) { k.Through = Names{"/home"} }, Open},
		{"share nothing", func(k *Kernel) { k.Foreign = Names{"/mnt"} }, Assumed},
		{"privilege", func(k *Kernel) { k.Capabilities = nil }, Assumed},
		{"privilege", func(k *Kernel) { *k.Capabilities = 1 }, Open},
		{"privilege", func(k *Kernel) { k.NoNewPrivs = false }, Open},
		{"second layer", func(k *Kernel) { k.LandlockRefuses = false }, Assumed},
		{"system calls", func(k *Kernel) { k.Filters = 0 }, Assumed},
		{"only way out", func(k *Kernel) { k.Interfaces = nil }, Assumed},
		{"only way out", func(k *Kernel) { k.Interfaces = Names{"lo", "eth0"} }, Open},
		{"port of the host", func(k *Kernel) { k.Namespaces = nil }, Assumed},
		{"credential files", func(k *Kernel) { k.Credentials.Found = Names{"/home/u/.ssh"} }, Open},
		{"secret files", func(k *Kernel) { k.Hidden.Sought = 0 }, Assumed},
		{"secret files", func(k *Kernel) { k.Hidden.Found = Names{".env"} }, Assumed},
		{"can answer", func(k *Kernel) { k.Own.Found = Names{"/state"} }, Assumed},
	} {
		spoilt := sealed()
		c.spoil(&spoilt.Kernel)
		whole, lacking := runOf(sealed().Event()), runOf(spoilt.Event())
		if got := claimOn(t, reportOf(whole), c.claim); got.State != Evidenced {
			t.Errorf("%d, whole: %+v", i, got)
		}
		if got := claimOn(t, reportOf(lacking), c.claim); got.State != c.want {
			t.Errorf("%d, spoilt: %+v, want %s", i, got, c.want)
		}
		if got := claimOn(t, reportOf(whole, lacking, whole), c.claim); got.State != c.want || !strings.HasPrefix(got.Evidence, "in run 2 of 3: ") {
			t.Errorf("%d, of three runs: %+v, want %s", i, got, c.want)
		}
	}
}

func TestWithoutObservationsNothingIsEvidenced(t *testing.T) {
	published := event.Event{Kind: event.Publish, Target: "127.0.0.1:80 → 80"}
	boundary := func(observed string) event.Event {
		return event.Event{Kind: event.Boundary, Target: SandboxTarget, Observed: observed}
	}
	for name, events := range map[string][]event.Event{
		"the released format": runOf(published, allowed(event.Connect, "a.test:443"), allowed(event.Approval, "a.test")),
		"a gap":               runOf(sealed().Event(), event.Event{}, published),
		"a pruning":           append(runOf(sealed().Event(), published), event.Event{Kind: event.Prune}),
		"an older run":        append(runOf(published), runOf(sealed().Event())...),
		"a later format":      runOf(boundary(strings.Replace(sealed().Event().Observed, `"v":1`, `"v":2`, 1)), published),
		"damage":              runOf(boundary(`{"v":1,"kernel":[`), published),
		"no start":            {sealed().Event(), published},
	} {
		claims := reportOf(events)
		for _, c := range claims {
			if c.State == Evidenced {
				t.Errorf("%s: %+v", name, c)
			}
		}
		if got := claimOn(t, claims, "port of the sandbox"); got.State != Open {
			t.Errorf("%s hides what was open: %+v", name, got)
		}
	}
}

func TestAHostIsInspectedOnlyIfItsRequestsWereRead(t *testing.T) {
	read := []event.Event{
		sealed().Event(), allowed(event.Connect, "a.test:443"), allowed(event.HTTP, "GET https://a.test/x:1"),
		allowed(event.Connect, "[::2]:8080"), allowed(event.HTTP, "GET http://[::2]:8080/"),
	}
	if got := claimOn(t, reportOf(runOf(read...)), "inspected"); got.State != Evidenced {
		t.Errorf("%+v", got)
	}
	got := claimOn(t, reportOf(runOf(append(read, allowed(event.Connect, "a.test:22"))...)), "inspected")
	if got.State != Open || !strings.HasSuffix(got.Evidence, ": a.test:22") {
		t.Errorf("%+v", got)
	}
}

func TestAVirtualMachineIsNotSaidToReadTheHostsTools(t *testing.T) {
	onHost, inVM := runOf(sealed().Event()), runOf(sealed().Event())
	inVM[0].Backend = "vm"
	if got := claimOn(t, reportOf(inVM), readsInVM); !strings.Contains(got.Evidence, "the image's") {
		t.Errorf("got %+v", got)
	}
	claimOn(t, reportOf(onHost, inVM), readsOnHost)
}

func TestAVirtualMachineIsNotSaidToShareTheKernel(t *testing.T) {
	guest := sealed()
	guest.Kernel.Machine = "QEMU"
	for want, facts := range map[string]Facts{"shares": sealed(), "virtual machine (QEMU)": guest} {
		if got := claimOn(t, reportOf(runOf(facts.Event())), "kernel"); !strings.Contains(got.Evidence, want) {
			t.Errorf("%+v, want %q", got, want)
		}
	}
}

func TestLongListsStayWithinWhatIsRead(t *testing.T) {
	f := sealed()
	for i := range 5000 {
		f.Setup.Write = append(f.Setup.Write, fmt.Sprint("/", i, strings.Repeat("<", 4000)))
	}
	if got := claimOn(t, reportOf(runOf(f.Event())), "No write"); got.State != Open || len([]rune(got.Evidence)) > maxEvidence {
		t.Errorf("%+v", got)
	}
}

func FuzzAnyObservationGivesAWholeReport(f *testing.F) {
	f.Add(sealed().Event().Observed, "GET https://a.test/")
	f.Fuzz(func(t *testing.T, observed, target string) {
		var surfaces []Surface
		for _, c := range reportOf(runOf(event.Event{Kind: event.Boundary, Target: SandboxTarget, Observed: observed}, allowed(event.HTTP, target), event.Event{Kind: event.Result, Address: target})) {
			if surfaces = append(surfaces, c.Surface); c.Evidence == "" || !slices.Contains(States(), c.State) {
				t.Errorf("%+v", c)
			}
		}
		if !slices.Equal(slices.Compact(surfaces), Surfaces()) {
			t.Errorf("surfaces: %v", surfaces)
		}
	})
}

func TestEventsWeakenAClaim(t *testing.T) {
	seen, guest, foreign, keyed := sealed().Event(), sealed(), sealed(), sealed()
	guest.Kernel.Machine, foreign.Kernel.Foreign, keyed.Setup.Secrets = "QEMU", Names{"/mnt"}, Names{"KEY"}
	dial, result := allowed(event.Connect, "a.test:443"), event.Event{Kind: event.Result, Ref: 3, Address: "192.0.2.1:443"}
	piece, spent := event.Event{Kind: event.Recording}, allowed(event.HTTP, "GET https://a.test/")
	spent.Secrets = "KEY"
	pruned := func(class event.Class) []event.Event {
		return append(runOf(seen, event.Event{}, piece), event.Event{Kind: event.Prune, Target: string(class)})
	}
	for i, c := range []struct {
		claim  string
		events []event.Event
		want   State
	}{
		{"private address", runOf(seen, dial, result), Evidenced},
		{"private address", runOf(seen, dial, result, dial), Assumed},
		{"No write", runOf(guest.Event()), Assumed},
		{"No write", runOf(foreign.Event()), Assumed},
		{"variables", runOf(seen), Assumed},
		{"terminal", runOf(seen, piece), Evidenced},
		{"terminal", runOf(seen, piece)[:4], Assumed},
		{"terminal", runOf(seen, piece, event.Event{Kind: event.Boundary, Target: TerminalTarget}), Open},
		{"placeholders", runOf(keyed.Event(), spent), Evidenced},
		{"placeholders", runOf(keyed.Event()), Assumed},
		{"placeholders", runOf(keyed.Event(), spent, event.Event{Kind: event.Alert, Target: SecretAlert}), Open},
		{"processes", pruned(event.Detail), Evidenced},
		{"terminal", pruned(event.Detail), Assumed},
		{"processes", pruned(event.Security), Assumed},
	} {
		if got := claimOn(t, reportOf(c.events), c.claim); got.State != c.want {
			t.Errorf("%d: %+v, want %s", i, got, c.want)
		}
	}
}

func TestHugeObservationsAreNotHeld(t *testing.T) {
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	for _, size := range []int{maxFacts - 100, 2 * maxFacts} {
		var b Builder
		before := heap()
		for i := range 80 {
			observed := fmt.Sprintf(`{"v":1,"kernel":{"release":"%d%s"}}`, i, strings.Repeat("x", size))
			for _, e := range runOf(event.Event{Kind: event.Boundary, Target: SandboxTarget, Observed: observed}) {
				e.Seq, e.Backend = b.seq+1, observed
				b.Add(e)
			}
		}
		if held := heap() - before; held > 3*maxHeld {
			t.Errorf("it holds %d bytes", held)
		}
		if got := claimOn(t, b.Claims(), "Each program"); got.State != Assumed {
			t.Errorf("%+v", got)
		}
	}
}

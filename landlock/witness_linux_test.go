package landlock

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/oxpen/oxpen/sandbox"
)

// runScript runs it with the system's folders, and the spec's own mounts and hooks.
func runScript(t *testing.T, spec sandbox.Spec, script string) int {
	t.Helper()
	for _, dir := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		if source, err := filepath.EvalSymlinks(dir); err == nil {
			spec.Mounts = append(spec.Mounts, sandbox.Mount{Kind: sandbox.System, Path: dir, Source: source})
		}
	}
	spec.Command, spec.Dir, spec.Env = []string{"sh", "-c", script}, "/tmp", []string{"PATH=/usr/bin:/bin"}
	spec.Ready = func(e sandbox.Endpoints) error {
		return errors.Join(e.Connections.Close(), e.DNS.Close(), e.Control.Close())
	}
	box, err := New().Create()
	if _, unsupported := errors.AsType[*sandbox.UnsupportedError](err); unsupported {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	exit, err := box.Run(t.Context(), spec)
	if err := errors.Join(err, box.Close()); err != nil {
		t.Fatal(err)
	}
	return exit
}

func TestEachExitIsToldOnceBeforeRunReturns(t *testing.T) {
	var mu sync.Mutex
	lines, got := map[int]string{}, map[string][]int{}
	descriptors := func() int {
		open, _ := os.ReadDir("/proc/self/fd")
		return len(open)
	}
	runScript(t, sandbox.Spec{}, "true") // the poller keeps its own
	before := descriptors()
	exit := runScript(t, sandbox.Spec{
		Exec: func(p sandbox.Process) error {
			mu.Lock()
			defer mu.Unlock()
			lines[p.PID] = strings.Join(p.Args, " ")
			return nil
		},
		Reaped: func(exits []sandbox.Exit) {
			mu.Lock()
			defer mu.Unlock()
			for _, e := range exits {
				got[lines[e.PID]] = append(got[lines[e.PID]], e.Code)
			}
		},
	}, `sleep 100 & /bin/false; env sleep 0.1; sh -c 'kill $$'; for i in 1 2 3; do /bin/true; done; exec sh -c 'exit 7'`)
	if len(got) == 0 {
		t.Skip("this kernel tells no exit status")
	}
	want := map[string][]int{"sleep 100": {137}, "/bin/false": {1}, "sleep 0.1": {0}, "sh -c kill $$": {143}, "/bin/true": {0, 0, 0}, "sh -c exit 7": {7}}
	if exit != 7 || !maps.EqualFunc(got, want, slices.Equal) {
		t.Errorf("exit %d, and %v; want %v", exit, got, want)
	}
	if after := descriptors(); after > before {
		t.Errorf("%d descriptors are left open", after-before)
	}
}

func TestObservationIsOfTheSandboxAsItIs(t *testing.T) {
	through, private := t.TempDir(), t.TempDir()
	var o sandbox.Observation
	runScript(t, sandbox.Spec{
		Mounts: []sandbox.Mount{
			{Kind: sandbox.Writable, Path: through, Source: through}, {Kind: sandbox.Writable, Path: "/own place", Source: private},
			{Kind: sandbox.Writable, Path: "/masked", Source: private}, {Kind: sandbox.Mask, Path: "/masked"},
		},
		Watch:    sandbox.Watch{Paths: []string{"/absent", "/masked", through}},
		Observed: func(seen sandbox.Observation) { o = seen },
	}, "true")
	if len(o.Namespaces) != 7 || !slices.Equal(o.Interfaces, []string{"lo"}) || !o.Landlock.Refuses || o.Landlock.ABI < 3 ||
		o.Privileges == nil || *o.Privileges != (sandbox.Privileges{NoNewPrivs: true, Filters: 1}) || o.Sought != 3 || !slices.Equal(o.Found, []string{through}) {
		t.Errorf("observed %+v, with %+v", o, o.Privileges)
	}
	for name, want := range map[string][2]bool{through: {true, true}, "/own place": {true, false}, "/tmp": {true, false}, "/masked": {}, "/usr": {}, "/": {}} {
		seen := slices.DeleteFunc(slices.Clone(o.Mounts), func(m sandbox.SeenMount) bool { return m.Path != name })
		if len(seen) != 1 || [2]bool{seen[0].Writable, seen[0].Through} != want {
			t.Errorf("%s is %+v; want writable and through to be %v", name, seen, want)
		}
	}
	// The same reading of a process that nothing confines.
	if self := (&task{tid: os.Getpid()}); len(ownNamespaces(self)) > 0 || privileges(self).Filters != 0 {
		t.Errorf("this process has namespaces %v and %+v", ownNamespaces(self), privileges(self))
	}
}

package vm_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oxpen/oxpen/internal/harness"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm"
	"github.com/oxpen/oxpen/vm/qemu"
	"github.com/oxpen/oxpen/workspace"
)

// The smaller of the tests' images is arm64's.
const arch = "arm64"

func TestMain(m *testing.M) {
	harness.Main(harness.Ordinary, func() { os.Exit(m.Run()) }, harness.Guest(arch))
}

func TestSecondSessionSendsOnlyWhatChanged(t *testing.T) {
	kernel, root := harness.NeedVM(t, arch)
	t.Setenv("OXPEN_VM_GUEST", harness.Guest(arch).Path())
	w, backend := harness.NewWorld(t), qemu.New()
	m := sandbox.Machine{Store: w.Dir + "/vm", Checkout: w.Repo, Memory: 500e6, CPUs: 1}
	if _, err := backend.Prepare(t.Context(), m, sandbox.Preparation{Kernel: kernel, Image: root}); err != nil {
		t.Fatal(err)
	}
	const files, size = 100, 20_000
	for i := range files {
		w.Write(fmt.Sprint("repo/file", i), strings.Repeat("x", size))
	}
	// As if the host slept for a year while the command starts.
	var slept atomic.Bool
	backend.SetClock(func() time.Time {
		if slept.Load() {
			return time.Now().AddDate(1, 0, 0)
		}
		return time.Now()
	})
	run := func(script string) int64 {
		t.Helper()
		s, view, err := workspace.NewStore(w.Dir+"/sessions").Create(w.Repo, "", workspace.Run{Detached: true})
		if err != nil {
			t.Fatal(err)
		}
		defer s.Unlock() //nolint:errcheck // the lock holds no data
		m.Session = s.Dir()
		guest := backend.Open(m)
		box, _ := guest.Create() // a machine's cannot fail
		code, err := box.Run(t.Context(), sandbox.Spec{
			Command: []string{"sh", "-ec", script}, Dir: w.Repo, Mounts: view.Mounts, Ready: func(sandbox.Endpoints) error { return nil }, Started: func() { slept.Store(true) },
		})
		if err != nil || code != 0 {
			t.Fatalf("%s gave %d, %v", script, code, errors.Join(err, guest.Close()))
		}
		sent := vm.Sent(guest)
		if err := errors.Join(box.Close(), guest.Close()); err != nil {
			t.Fatal(err)
		}
		return sent.Bytes
	}
	first := run(fmt.Sprintf(`echo planted >file1; echo planted >new; i=0; until test $(date +%%s) -gt %d; do test $((i += 1)) -lt 120; sleep 0.5; done`, time.Now().AddDate(0, 11, 0).Unix()))
	w.Write("repo/file2", "changed")
	second := run(fmt.Sprintf(`test $(cat file2) = changed; test $(wc -c <file1) = %d; test ! -e new`, size))
	if t.Logf("sent %d bytes, and then %d", first, second); first < files*size || second >= size {
		t.Error("the second should have been the one small file")
	}
}

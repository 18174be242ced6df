package backendtest

import (
	"os"
	"runtime"
	"testing"

	"github.com/oxpen/oxpen/internal/harness"
	"github.com/oxpen/oxpen/internal/hostview"
	"github.com/oxpen/oxpen/landlock"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm/qemu"
)

func TestMain(m *testing.M) {
	harness.Main(harness.Ordinary, func() { os.Exit(m.Run()) }, harness.Guest(runtime.GOARCH), harness.Guest("arm64"))
}

func TestLandlock(t *testing.T) {
	harness.Need(t, "python3", "unshare")
	view, err := hostview.Choose(hostview.Host{Home: "/home/nobody", Root: "/work"}, policy.Merge(), "")
	check(t, err)
	Suite{Backend: landlock.New(), System: view.ReadOnly()}.Run(t)
}

// boot returns an emulated machine, which boots when it is first used.
func boot(t *testing.T, arch string) sandbox.Guest {
	t.Helper()
	kernel, root := harness.NeedVM(t, arch)
	t.Setenv("OXPEN_VM_GUEST", harness.Guest(arch).Path())
	backend, m := qemu.New(), sandbox.Machine{Store: t.TempDir(), Memory: 1e9}
	_, err := backend.Prepare(t.Context(), m, sandbox.Preparation{Kernel: kernel, Image: root})
	check(t, err)
	guest := backend.Open(m)
	t.Cleanup(func() { check(t, guest.Close()) })
	return guest
}

func TestVM(t *testing.T) {
	s := Suite{Backend: boot(t, runtime.GOARCH)}
	s.Run(t)
	t.Run("workspace in a system folder", func(t *testing.T) {
		s.dir = t.TempDir()
		s.start(t, `cat /usr/src/app/file /root/app/file; ls /usr/bin/env`, with(
			s.overlay(t, "/usr/src/app", s.folder(t, "file", "one\n")), s.overlay(t, "/root/app", s.folder(t, "file", "two\n")),
		)).says(t, "one\ntwo\n/usr/bin/env\n")
	})
}

func TestARM64(t *testing.T) {
	s := Suite{Backend: boot(t, "arm64"), dir: t.TempDir()}
	work := s.overlay(t, "/work", s.folder(t, "file", "sent\n"))
	var machine string
	s.start(t, `cat /work/file; uname -m >/work/machine`, with(work), func(spec *sandbox.Spec) {
		spec.Observed = func(o sandbox.Observation) { machine = o.Machine }
	}).says(t, "sent\n")
	if holds(t, work.Upper, "machine", "aarch64\n"); machine != "QEMU, emulated" {
		t.Errorf("it ran under %q", machine)
	}
}

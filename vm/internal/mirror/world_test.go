package mirror

import (
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/sandbox"
)

func TestMain(m *testing.M) {
	syncVolume = func(*os.File) error { return nil }
	os.Exit(m.Run())
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// A world has a folder for the host, and one that stands for the guest's disk.
type world struct {
	t          *testing.T
	host, disk string
	opts       Options

	mu      sync.Mutex
	notices []string
}

func newWorld(t *testing.T, setUp string) *world {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, disk.RemoveAll(dir)) })
	w := &world{t: t, host: filepath.Join(dir, "host"), disk: filepath.Join(dir, "disk")}
	w.opts = Options{State: filepath.Join(dir, "state"), Notice: func(message, remedy string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.notices = append(w.notices, message+"; "+remedy)
	}}
	// The host's folder really ignores case if this names such a place.
	if place := os.Getenv("OXPEN_TEST_CASEFOLD"); place != "" && disk.DefaultForm == disk.Portable {
		w.host, err = os.MkdirTemp(place, "host")
		w.opts.State = w.host + "-state"
	} else {
		err = os.Mkdir(w.host, 0o755)
	}
	must(t, err)
	w.sh(w.host, setUp)
	return w
}

// inBothForms runs a test as on Linux, and as on macOS.
func inBothForms(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	for form, name := range []string{disk.Native: "native", disk.Portable: "portable"} {
		t.Run(name, func(t *testing.T) {
			useForm(t, disk.Form(form))
			test(t)
		})
	}
}

func useForm(tb testing.TB, form disk.Form) {
	tb.Helper()
	was := disk.DefaultForm
	disk.DefaultForm = form
	tb.Cleanup(func() { disk.DefaultForm = was })
}

func (w *world) in(name string) string { return filepath.Join(w.host, name) }

func (w *world) sh(dir, script string) string {
	w.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s: %v: %s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (w *world) expect(dir, script, want string) {
	w.t.Helper()
	if got := strings.Join(strings.Fields(w.sh(dir, script)), " "); got != want {
		w.t.Errorf("%s: got %q, want %q", script, got, want)
	}
}

func (w *world) told() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.notices, "\n")
}

func (w *world) expectTold(want string) {
	w.t.Helper()
	if got := w.told(); !strings.Contains(got, want) || want == "" && got != "" {
		w.t.Errorf("the user was told %q, want %q", got, want)
	}
}

// A boot is one life of a VM.
type boot struct {
	*Host
	w      *world
	mounts []sandbox.Mount // in the guest
	cut    func()
}

func (w *world) connect() *boot {
	near, far := net.Pipe()
	var serving sync.WaitGroup
	serving.Go(func() { _ = Guest{Dir: w.disk, UID: os.Geteuid(), GID: os.Getegid()}.Serve(far) })
	b := &boot{Host: NewHost(near, w.opts), w: w}
	b.cut = func() {
		far.Close()
		serving.Wait()
		_ = b.Close(w.t.Context())
	}
	w.t.Cleanup(b.cut)
	return b
}

func (w *world) boot(mounts ...sandbox.Mount) *boot {
	w.t.Helper()
	b := w.connect()
	var err error
	b.mounts, _, err = b.Send(w.t.Context(), mounts)
	must(w.t, err)
	return b
}

func (b *boot) flush() {
	b.w.t.Helper()
	must(b.w.t, b.Flush(b.w.t.Context()))
}

func (b *boot) end() {
	b.w.t.Helper()
	must(b.w.t, b.Close(b.w.t.Context()))
	b.cut()
}

// unseen runs do while no changes are carried.
func (b *boot) unseen(do func()) {
	b.turn <- struct{}{}
	defer func() { <-b.turn }()
	do()
}

// dieAfter ends the VM before the host has seen what do did.
func (b *boot) dieAfter(do func()) {
	b.unseen(func() {
		do()
		b.stream.Close()
	})
	b.cut()
}

func (w *world) eventually(what string, holds func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatal("never: " + what)
		}
	}
}

func (w *world) writable(name string) sandbox.Mount {
	return sandbox.Mount{Kind: sandbox.Writable, Path: "/" + name, Source: w.in(name)}
}

func (w *world) overlay(lower ...string) sandbox.Mount {
	m := sandbox.Mount{Kind: sandbox.Overlay, Path: "/repo", Upper: w.in("upper")}
	for _, name := range lower {
		m.Lower = append(m.Lower, w.in(name))
	}
	return m
}

// picture describes each path of a tree, without the code under test. It puts back the modes that it lifts.
func picture(tb testing.TB, dir string, form disk.Form) map[string]string {
	tb.Helper()
	all := map[string]string{}
	var look func(name, at string)
	look = func(name, at string) {
		info, err := os.Lstat(at)
		must(tb, err)
		if need := fs.FileMode(0o500); os.Geteuid() != 0 && (info.IsDir() || info.Mode().IsRegular()) && info.Mode()&need != need {
			must(tb, os.Chmod(at, 0o700))
			defer func() { must(tb, os.Chmod(at, info.Mode())) }()
		}
		switch mode := info.Mode(); {
		case form.IsWhiteout(mode):
			all[name] = "whiteout"
		case mode.IsRegular():
			data, err := os.ReadFile(at)
			must(tb, err)
			all[name] = fmt.Sprintf("%v %d %s", mode, info.ModTime().UnixNano(), digest(string(data)))
		case mode.IsDir():
			f, err := os.Open(at)
			must(tb, err)
			names, err := form.List(f)
			all[name] = fmt.Sprint(mode, form.IsOpaque(f))
			f.Close()
			must(tb, err)
			for child, stored := range names {
				look(path.Join(name, child), filepath.Join(at, stored))
			}
		default:
			target, _ := os.Readlink(at)
			all[name] = fmt.Sprint(mode.Type(), target)
		}
	}
	look(".", dir)
	return all
}

func samePictures(tb testing.TB, got, want map[string]string) {
	tb.Helper()
	names := slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want)))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if got[name] != want[name] {
			tb.Errorf("%q is %q, want %q", name, got[name], want[name])
		}
	}
	if tb.Failed() {
		tb.FailNow()
	}
}

func (w *world) expectAlike(name, inGuest string) {
	w.t.Helper()
	samePictures(w.t, picture(w.t, w.in(name), disk.FormOf(w.host)), picture(w.t, inGuest, disk.Native))
}

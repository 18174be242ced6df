package backendtest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/oxpen/oxpen/sandbox"
)

// holds checks files of the host, given as names and contents in turn. No content stands for no file.
func holds(t *testing.T, dir string, files ...string) {
	t.Helper()
	for i := 0; i < len(files); i += 2 {
		if data, err := os.ReadFile(filepath.Join(dir, files[i])); string(data) != files[i+1] {
			t.Errorf("the host's %s has %q (%v), want %q", files[i], data, err, files[i+1])
		}
	}
}

func (s Suite) overlay(t *testing.T, path string, lower ...string) sandbox.Mount {
	t.Helper()
	return sandbox.Mount{Kind: sandbox.Overlay, Path: path, Lower: lower, Upper: s.folder(t), Work: s.folder(t)}
}

func (s Suite) mounts(t *testing.T) { //nolint:thelper // it is a test
	unshown := s.folder(t, "secret", "unshown")
	top, bottom := s.folder(t, "both", "top\n", "hidden", "secret", "kept/file", "kept\n", "old/file", "moved\n"), s.folder(t, "both", "bottom", "gone", "gone")
	shown, live, written := s.folder(t, "file", "shown\n"), s.folder(t), s.folder(t)
	work := s.overlay(t, "/var/tmp/work", top, bottom)
	mounts := with(work,
		sandbox.Mount{Kind: sandbox.Mask, Path: work.Path + "/hidden"}, sandbox.Mount{Kind: sandbox.Protect, Path: work.Path + "/kept"},
		sandbox.Mount{Kind: sandbox.ReadOnly, Path: "/shown", Source: shown}, sandbox.Mount{Kind: sandbox.ReadOnly, Path: "/one", Source: shown + "/file"},
		sandbox.Mount{Kind: sandbox.System, Path: "/live", Source: live}, sandbox.Mount{Kind: sandbox.Writable, Path: "/home/nobody", Source: written},
		sandbox.Mount{Kind: sandbox.Link, Path: "/link", Source: "/shown"}, sandbox.Mount{Kind: sandbox.ReadOnly, Path: "/optional", Source: s.dir + "/missing", Optional: true},
	)
	c := s.start(t, `cd /var/tmp/work; cat both hidden /link/file /one kept/file
for name in kept/file /shown/file /one /live/new /usr/new /etc/passwd /new; do (echo x >$name) 2>/dev/null && echo "wrote $name"; done
test -e `+unshown+` || echo unshown; echo early >early; echo early >~/early; read -r _; cat /live/late
echo changed >both; rm gone; mv old new; echo late >~/late`, mounts)
	e := c.endpoints(t)
	if len(e.Skipped) != 1 || e.Skipped[0].Path != "/optional" {
		t.Errorf("these were skipped: %v", e.Skipped)
	}
	eventually(t, "the host sees changes while the command runs", func() bool {
		a, _ := os.ReadFile(work.Upper + "/early") // not yet
		b, _ := os.ReadFile(written + "/early")    // likewise
		return string(a)+string(b) == "early\nearly\n"
	})
	check(t, os.WriteFile(live+"/late", []byte("late\n"), 0o644))
	if copier, ok := e.Inside.(sandbox.Copier); ok {
		check(t, copier.Refresh(t.Context()))
	}
	say(t, c.input, "\n")
	c.says(t, "top\nshown\nshown\nkept\nunshown\nlate\n")
	holds(t, work.Upper, "both", "changed\n", "new/file", "moved\n")
	holds(t, top, "both", "top\n", "old/file", "moved\n", "early", "")
	holds(t, written, "late", "late\n")
	if info, err := os.Lstat(work.Upper + "/gone"); err != nil || info.Mode().Type() != sandbox.Whiteout {
		t.Errorf("a deletion left %v, %v", info, err)
	}

	// As git reads a session.
	reader := sandbox.Mount{Kind: sandbox.Overlay, Path: work.Path, Lower: []string{work.Upper, top, bottom}}
	s.start(t, `cd /var/tmp/work; ls; cat both; touch x 2>/dev/null || echo read-only`, with(reader)).says(t, "both\nearly\nhidden\nkept\nnew\nchanged\nread-only\n")
}

func (s Suite) loans(t *testing.T) { //nolint:thelper // it is a test
	work := s.overlay(t, "/work", s.folder(t, "hidden", "secret"))
	work.Loans = 1
	lender := s.start(t, `echo first >/work/first; echo own >/tmp/own; echo set; read -r _; cat /work/second`, with(work, sandbox.Mount{Kind: sandbox.Mask, Path: "/work/hidden"}))
	inside := lender.endpoints(t).Inside
	lender.expect(t, "set\n")
	borrow := func(spec *sandbox.Spec) {
		spec.Lender, spec.Mounts = inside, append(spec.Mounts, sandbox.Mount{Kind: sandbox.Borrowed, Path: "/work"})
	}
	s.start(t, `cat /work/first /work/hidden; ls /tmp; echo second >/work/second`, borrow).says(t, "first\n")
	if r := receive(t, s.start(t, "true", borrow).done); r.err == nil {
		t.Error("one loan served twice")
	}
	say(t, lender.input, "\n")
	lender.says(t, "set\nsecond\n")
	holds(t, work.Upper, "second", "second\n")
}

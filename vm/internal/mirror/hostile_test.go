package mirror

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/sandbox"
)

// A script is a guest that says what it was given, whatever it is asked.
type script struct{ io.Reader }

func (script) Write(data []byte) (int, error) { return len(data), nil }
func (script) Close() error                   { return nil }

func encode(write func(w *wire)) []byte {
	var data bytes.Buffer
	w := newWire(&data)
	write(w)
	w.flush()
	return data.Bytes()
}

// answerOf is that to a pull. A file's content is its path.
func answerOf(entries ...entry) []byte {
	return encode(func(w *wire) {
		w.putResult(nil)
		for _, e := range entries {
			if w.putEntry(e); e.kind == regular {
				_, _ = w.putContent(strings.NewReader(e.path), e.size)
			}
		}
		w.putText("")
		w.putNumber(0)
	})
}

func file(name string) entry {
	return entry{path: name, kind: regular, perm: 0o644, size: int64(len(name)), modified: 1 << 62}
}

const hostileRoom = 1 << 16

// pullFrom has the host take an answer, and checks all that no answer may bring about.
func pullFrom(t *testing.T, answer []byte, layered bool, form disk.Form) (root string, err error) {
	t.Helper()
	useForm(t, form)
	dir := t.TempDir()
	t.Cleanup(func() { must(t, disk.RemoveAll(dir)) })
	root, outside := filepath.Join(dir, "root"), filepath.Join(dir, "outside")
	for _, name := range []string{"outside/file", "root/in/file", "root/masked/file", "state/file"} {
		must(t, errors.Join(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755), os.WriteFile(filepath.Join(dir, name), []byte("host"), 0o644)))
	}
	must(t, errors.Join(os.Symlink(outside, root+"/out"), os.Symlink("masked", root+"/inner"), os.Symlink(outside+"/file", root+"/link")))
	before, masked := picture(t, outside, disk.Native), picture(t, root+"/masked", disk.Native)

	h := NewHost(script{bytes.NewReader(answer)}, Options{State: dir + "/state", Bytes: hostileRoom})
	h.aside.measure(h.opts.State)
	m := sandbox.Mount{Kind: sandbox.Writable, Path: "/m"}
	if layered {
		m.Kind = sandbox.Overlay
	}
	tree, err := treeOf(root, m, []sandbox.Mount{{Kind: sandbox.Mask, Path: "/m/masked"}})
	must(t, err)
	must(t, tree.hold())
	defer tree.held.Close()
	s, err := tree.scan()
	must(t, err)
	h.replicas = []*replica{{tree: tree, agreement: newAgreement(s.stamps), record: &record{}, writable: true, unsynced: map[string]bool{}}}
	err = h.pull(h.replicas[0], last)

	samePictures(t, picture(t, outside, disk.Native), before)
	samePictures(t, picture(t, root+"/masked", disk.Native), masked)
	if entries, _ := os.ReadDir(dir); len(entries) != 3 {
		t.Errorf("beside the root there are %v", entries)
	}
	var size int64
	_ = filepath.WalkDir(root, func(name string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && info.Mode()&^fs.ModePerm == 0 {
			size += info.Size()
		} else if err == nil && info.Mode()&^(fs.ModePerm|fs.ModeDir|fs.ModeSymlink) != 0 && (!layered || !form.IsWhiteout(info.Mode())) {
			t.Errorf("%q has the mode %v", name, info.Mode())
		}
		return nil
	})
	if size > hostileRoom+int64(len("host")) {
		t.Errorf("it holds %d bytes", size)
	}
	return root, err
}

func with(e entry, change func(*entry)) entry {
	change(&e)
	return e
}

var brokenAnswers = map[string][]byte{
	"a path upwards":         answerOf(file("../outside/file")),
	"a path that turns back": answerOf(file("in/../../outside/file")),
	"an absolute path":       answerOf(file("/file")),
	"an empty part":          answerOf(file("in//file")),
	"a NUL":                  answerOf(file("a\x00b")),
	"a long name":            answerOf(file(strings.Repeat("n", 256))),
	"a long path":            answerOf(file(strings.Repeat(strings.Repeat("n", 200)+"/", 21) + "a")),
	"a deep path":            answerOf(file(strings.Repeat("d/", maxDepth) + "a")),
	"a file for the top":     answerOf(file(".")),
	"no top":                 answerOf(entry{path: "."}),
	"set-uid":                answerOf(with(file("a"), func(e *entry) { e.perm = 0o4755 })),
	"a device":               answerOf(entry{path: "a", kind: special}),
	"a whiteout in no layer": answerOf(entry{path: "a", kind: whiteout}),
	"a link to nothing":      answerOf(entry{path: "a", kind: symlink}),
	"a huge file":            answerOf(with(file("a"), func(e *entry) { e.size = hostileRoom + 1 })),
	"a negative size":        answerOf(with(file("a"), func(e *entry) { e.size = -1 })),
	"too much together":      answerOf(with(file("a"), func(e *entry) { e.size = hostileRoom / 2 }), with(file("b"), func(e *entry) { e.size = hostileRoom/2 + 1 })),
	"more than it said": encode(func(w *wire) {
		w.putResult(nil)
		w.putEntry(file("a"))
		w.putText("longer")
	}),
}

func TestBrokenAnswersEndTheLink(t *testing.T) {
	for name, answer := range brokenAnswers {
		t.Run(name, func(t *testing.T) {
			if _, err := pullFrom(t, answer, false, disk.Native); !errors.Is(err, errProtocol) {
				t.Errorf("got %v", err)
			}
		})
	}
	whole := answerOf(file("in/new"))
	for cut := range len(whole) + 1 {
		root, err := pullFrom(t, whole[:cut], false, disk.Native)
		data, missing := os.ReadFile(root + "/in/new")
		if (err == nil) != (cut == len(whole)) || string(data) != "in/new" && (missing == nil || err == nil) {
			t.Errorf("cut at %d: %v, and the file holds %q", cut, err, data)
		}
	}
}

var throughLinks = answerOf(
	file("out/file"), file("inner/file"), file("link"), entry{path: "out/file"}, entry{path: "inner/file"}, entry{path: "inner/dir", kind: directory},
	entry{path: "own", kind: symlink, target: "../outside"}, file("own/file"), entry{path: "own", kind: directory, perm: 0o700},
	entry{path: "masked/file"}, entry{path: "masked", kind: symlink, target: "in"}, file("MASKED/file"), file("in/fine"),
)

func TestNoLinkIsFollowed(t *testing.T) {
	for _, form := range []disk.Form{disk.Native, disk.Portable} {
		root, err := pullFrom(t, throughLinks, true, form)
		must(t, err)
		for _, name := range []string{"link", "in/fine"} {
			if data, _ := os.ReadFile(filepath.Join(root, name)); string(data) != name {
				t.Errorf("%s holds %q", name, data)
			}
		}
	}
}

func TestCountOfFilesIsLimited(t *testing.T) {
	for room, fits := range map[int64]bool{3: true, 2: false} {
		in := &receiver{wire: newWire(script{bytes.NewReader(answerOf(file("a"), file("b"), file("c")))}), tree: &tree{}, stage: t.TempDir(), take: func(entry) error { return nil }}
		in.room.bytes, in.room.entries = 100, room
		must(t, in.result())
		if in.receive(); (in.err == nil) != fits {
			t.Errorf("with room for %d: %v", room, in.err)
		}
	}
}

func FuzzPull(f *testing.F) {
	for _, answer := range brokenAnswers {
		f.Add(answer, false, false)
	}
	f.Add(throughLinks, true, true)
	f.Add(answerOf(entry{path: "in/file", kind: whiteout}, entry{path: "in", kind: directory, opaque: true}, file("in/.oxpen~~opaque")), true, true)
	f.Fuzz(func(t *testing.T, answer []byte, layered, portable bool) {
		form := disk.Native
		if portable {
			form = disk.Portable
		}
		_, _ = pullFrom(t, answer, layered, form)
	})
}

// FuzzConversation starts from all that a real guest said in a run.
func FuzzConversation(f *testing.F) {
	mountsIn := func(tb testing.TB) []sandbox.Mount {
		tb.Helper()
		dir := tb.TempDir()
		tb.Cleanup(func() { must(tb, disk.RemoveAll(dir)) })
		must(tb, errors.Join(os.Mkdir(dir+"/read", 0o755), os.Mkdir(dir+"/upper", 0o755), os.WriteFile(dir+"/read/file", []byte("host"), 0o644)))
		return []sandbox.Mount{{Kind: sandbox.ReadOnly, Path: "/read", Source: dir + "/read"}, {Kind: sandbox.Overlay, Path: "/repo", Upper: dir + "/upper"}}
	}
	var said bytes.Buffer
	near, far := net.Pipe()
	go Guest{Dir: f.TempDir(), UID: os.Geteuid(), GID: os.Getegid()}.Serve(far) //nolint:errcheck // the host tells
	h := NewHost(struct {
		io.Reader
		io.WriteCloser
	}{io.TeeReader(near, &said), near}, Options{})
	mounts, _, err := h.Send(f.Context(), mountsIn(f))
	must(f, err)
	must(f, errors.Join(os.WriteFile(mounts[1].Upper+"/file", []byte("guest"), 0o644), h.Close(f.Context())))
	f.Add(said.Bytes())
	f.Fuzz(func(t *testing.T, said []byte) {
		mounts := mountsIn(t)
		before := picture(t, mounts[0].Source, disk.Native)
		h := NewHost(script{bytes.NewReader(said)}, Options{Bytes: hostileRoom})
		_, _, _ = h.Send(t.Context(), mounts)
		_ = h.Close(t.Context())
		samePictures(t, picture(t, mounts[0].Source, disk.Native), before)
	})
}

func TestSilentGuestHoldsNobody(t *testing.T) {
	w := newWorld(t, "mkdir upper")
	b := w.boot(w.overlay())
	soon := func() context.Context {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		t.Cleanup(cancel)
		return ctx
	}
	b.unseen(func() {
		if err := b.Flush(soon()); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
	b.flush() // the link has outlived that

	silent, _ := net.Pipe()
	b.unseen(func() { b.wire, b.stream = newWire(silent), silent })
	if err := b.Close(soon()); !errors.Is(err, context.DeadlineExceeded) || !Unfinished(w.opts.State) {
		t.Errorf("got %v", err)
	}
}

package mirror

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/disk"
)

var oddNames = []string{
	"a", "A", "b", "objects", ".env", ".ENV", "caf\u00e9", "cafe\u0301", "CAF\u00c9", "\xff\xfe", "line\nbreak", " ", "-", "..\u200c", "...", `back\slash`,
	".oxpen~!a", ".OXPEN~~opaque", ".oxpen~~opaque", ".wh..wh..opq", "%41", "!a", strings.Repeat("n", 255),
}

// pickPath gives one that may exist, in a folder that does.
func pickPath(r *rand.Rand, top string, names []string) string {
	name := top
	for depth := 0; ; depth++ {
		name = filepath.Join(name, names[r.IntN(len(names))])
		if entries, _ := os.ReadDir(filepath.Dir(name)); len(entries) > 0 && r.IntN(2) == 0 {
			name = filepath.Join(filepath.Dir(name), entries[r.IntN(len(entries))].Name())
		}
		if info, err := os.Lstat(name); err != nil || !info.IsDir() || depth > 4 || r.IntN(4) == 0 {
			return name
		}
	}
}

// scramble does one random thing in a tree. Many fail, as when a rename's target is not empty.
func scramble(r *rand.Rand, top string, names []string, layered bool) {
	pick := func() string { return pickPath(r, top, names) }
	name := pick()
	info, err := os.Lstat(name)
	plain := err != nil || info.IsDir() || info.Mode().IsRegular()
	switch op := r.IntN(14); {
	case op < 3 && plain:
		data := make([]byte, []int{0, 1, 9, 9, 9, maxChunk, 2*maxChunk + 1}[r.IntN(7)])
		if len(data) > 0 {
			data[r.IntN(len(data))] = byte(r.Uint32())
		}
		_ = os.WriteFile(name, data, 0o644)
	case op < 6:
		_ = os.Mkdir(name, 0o755)
	case op == 6:
		_ = os.Symlink([]string{"..", "/", "a", "../../\xff"}[r.IntN(4)], name)
	case op == 7:
		_ = os.Link(pick(), name)
	case op == 8:
		_ = os.Rename(name, pick())
	case op == 9 && plain:
		_ = os.Chmod(name, []fs.FileMode{0, 0o400, 0o555, 0o600, 0o755, 0o777}[r.IntN(6)])
	case op == 10:
		_ = os.RemoveAll(name)
	case op == 11 && layered:
		_ = os.RemoveAll(name)
		_ = disk.Native.MakeWhiteout(name)
	case op > 11 && layered && err == nil && info.IsDir():
		if f, err := os.Open(name); err == nil {
			_ = disk.Native.SetOpaque(f, r.IntN(3) > 0)
			f.Close()
		}
	}
}

func TestRandomChangesArriveWhole(t *testing.T) {
	inBothForms(t, func(t *testing.T) {
		t.Helper()
		for seed := range uint64(3) {
			t.Run(fmt.Sprint(seed), func(t *testing.T) { randomLife(t, newWorld(t, "mkdir upper"), seed) })
		}
	})
}

// randomLife works on an upper folder through flushes, deaths, ends and new disks.
func randomLife(t *testing.T, w *world, seed uint64) {
	t.Helper()
	r := rand.New(rand.NewPCG(seed, 9))
	b := w.boot(w.overlay())
	work := func() {
		for range 60 {
			scramble(r, b.mounts[0].Upper, oddNames, true)
		}
	}
	for range 10 {
		switch r.IntN(5) {
		case 0:
			b.end()
			b = w.boot(w.overlay())
			b.dieAfter(work)
			want := picture(t, b.mounts[0].Upper, disk.Native)
			b = w.boot(w.overlay())
			b.unseen(func() { samePictures(t, picture(t, w.in("upper"), disk.FormOf(w.host)), want) })
		case 1:
			b.end()
			must(t, disk.RemoveAll(w.disk))
			b = w.boot(w.overlay())
		default:
			work()
			b.flush()
		}
		// An ordinary user's look lifts modes, which is a change to both sides.
		b.unseen(func() { w.expectAlike("upper", b.mounts[0].Upper) })
		b.flush()
	}
	b.end()
	if all := picture(t, w.in("upper"), disk.FormOf(w.host)); len(all) < 10 {
		t.Errorf("the test made only %v", all)
	}
}

func TestRandomChangesOnBothSidesConverge(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w, r := newWorld(t, "mkdir dir"), rand.New(rand.NewPCG(seed, 7))
			b := w.boot(w.writable("dir"))
			for range 6 {
				b.unseen(func() {
					for range 40 {
						scramble(r, b.mounts[0].Source, oddNames[:4], false)
						scramble(r, w.in("dir"), oddNames[:4], false)
					}
				})
				// A file's change of name or mode also changes its other hard links.
				for range 3 {
					b.flush()
				}
				b.unseen(func() { w.expectAlike("dir", b.mounts[0].Source) })
			}
		})
	}
}

package workspace

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type files = map[string]string

func write(t *testing.T, root string, content files) {
	t.Helper()
	for name, data := range content {
		name = filepath.Join(root, name)
		must(t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(data), 0o644)))
	}
}

func expect(t *testing.T, root string, want files) {
	t.Helper()
	got := files{}
	must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(filepath.Join(root, name))
			got[name] = string(data)
		}
		return err
	}))
	if !maps.Equal(got, want) {
		t.Errorf("the checkout has %q, want %q", got, want)
	}
}

var before, after = files{"edited": "old", "deleted/a": "a"}, files{"edited": "new", "new/deep/b": "b"}

// worked returns a session that has turned before into after. A plain copy needs no sandbox for that.
func worked(t *testing.T) (root string, c *Changes) {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	root = t.TempDir()
	write(t, root, before)
	s, view, err := NewStore(t.TempDir()).Create(root, "", Run{})
	must(t, err)
	must(t, view.UsePlainCopy())
	must(t, os.RemoveAll(filepath.Join(s.upper(), "deleted")))
	write(t, s.upper(), after)
	c, err = s.Changes()
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(c.Close(), s.Unlock())) })
	return root, c
}

func TestApplyThatFailsAtTheLastStepIsTakenBack(t *testing.T) {
	root, c := worked(t)
	obstacle := c.session.recordFile() + ".new"
	must(t, os.Mkdir(obstacle, 0o700))
	if c.Apply() == nil {
		t.Fatal("the apply was not recorded, yet succeeded")
	}
	expect(t, root, before)
	must(t, os.Remove(obstacle))
	must(t, c.Apply())
	expect(t, root, after)
}

func TestApplyThatWasKilledIsFinishedByAnother(t *testing.T) {
	root, c := worked(t)
	p, err := c.plan()
	must(t, err)
	must(t, errors.Join(p.stage(), p.mkdirAll("new/deep"), p.host.Rename(p.staged["edited"], "edited"), p.host.close()))
	must(t, c.Apply())
	expect(t, root, after)
}

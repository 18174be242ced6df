package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/oxpen/oxpen/internal/disk"
)

// These are the types of version 1, and never change.
type (
	appliedV1 struct {
		Copy string
		Mode fs.FileMode
		Size int64
	}
	recordV1 struct {
		Version        int
		ID, Name, Root string
		Created        time.Time
		Tree, Git      string
		Excludes       map[string][]byte
		Plain, Ended   bool
		Applied        map[string]appliedV1
		AppliedDirs    map[string]bool
	}
)

func TestASessionOfVersion1GoesOn(t *testing.T) {
	w := newWorld(t, "echo 1 > a; touch gone; git add .; git commit -qm first", "seq 3 > a; rm gone; ln -s a link")
	w.sh(w.root, "(echo 0; seq 2) > a; rm gone; ln -s a link")
	must(t, locked(w.dir, func(s *Session) error {
		r := s.rec
		w.sh(s.dir, "mkdir applied; seq 2 > applied/A; ln -s a applied/B")
		link, err := os.Lstat(filepath.Join(s.dir, "applied/B"))
		must(t, err)
		return disk.Save(s.recordFile(), &recordV1{1, r.ID, r.Name, r.Root, r.Created, r.Tree, r.Git, r.Excludes, true, true,
			map[string]appliedV1{"a": {"applied/A", 0o644, 4}, "link": {"applied/B", link.Mode(), 1}, "gone": {}}, nil})
	}))
	must(t, locked(w.dir, func(s *Session) error {
		c, err := s.Changes()
		if must(t, err); len(c.Files) != 1 || c.Files[0].Path != "a" {
			t.Errorf("the changes are %v", c.Files)
		}
		return errors.Join(c.Apply(), c.Close())
	}))
	if got := w.sh(w.root, "cat link"); got != "0\n1\n2\n3\n" {
		t.Errorf("the checkout has %q", got)
	}
}

package workspace

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sync/errgroup"

	"github.com/oxpen/oxpen/internal/disk"
)

// copyTo makes a new file or link.
func (v version) copyTo(t *tree, name string) error {
	from, err := v.open()
	if err != nil {
		return err
	}
	defer from.Close()
	if v.isLink() {
		target, err := io.ReadAll(from)
		return errors.Join(err, t.Symlink(string(target), name))
	}
	to, err := t.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Chmod(v.mode.Perm()), to.Close())
}

// syncAll waits for the disk. Many syncs at once share the journal's commits.
func (t *tree) syncAll(names []string) error {
	var g errgroup.Group
	g.SetLimit(32)
	for _, name := range names {
		g.Go(func() error {
			if info, err := t.Lstat(name); err != nil || !info.IsDir() && !info.Mode().IsRegular() || info.Mode()&0o400 == 0 {
				return nil //nolint:nilerr // only what can be opened can be synced
			}
			return disk.Sync(t.Open(name))
		})
	}
	return g.Wait()
}

// withFolders lists the paths of files, and once each the folders that hold them.
func withFolders(files []Change) (names []string) {
	seen := map[string]bool{}
	for _, f := range files {
		if dir := path.Dir(f.Path); !seen[dir] {
			names, seen[dir] = append(names, dir), true
		}
		names = append(names, f.Path)
	}
	return names
}

// sync puts both sides of each change, and git's state, on the disk. A volatile overlay never does.
func (c *Changes) sync() error {
	names := withFolders(c.Files)
	if err := c.base.syncAll(names); err != nil {
		return err
	}
	for repo := range c.session.rec.Excludes {
		// A part that cannot be walked is not synced.
		_ = fs.WalkDir(c.upper.FS(), path.Join(repo, ".git"), func(name string, _ fs.DirEntry, err error) error {
			if err == nil {
				names = append(names, name)
			}
			return nil
		})
	}
	return c.upper.syncAll(names)
}

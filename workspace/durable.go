package workspace

import (
	"io/fs"
	"path"

	"github.com/oxpen/oxpen/internal/disk"
)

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
	if err := disk.SyncAll(c.base.Root, names); err != nil {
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
	return disk.SyncAll(c.upper.Root, names)
}

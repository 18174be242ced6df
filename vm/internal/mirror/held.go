package mirror

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// hold ties a tree to the folder that is at its path now, as a mount would. The caller closes t.held.
func (t *tree) hold() error {
	root, err := os.OpenRoot(t.dir)
	if err != nil {
		return err
	}
	if t.only == "" {
		opened, openedErr := root.Stat(".")
		named, namedErr := os.Lstat(t.dir)
		if err := cmp.Or(openedErr, namedErr); err != nil || !os.SameFile(opened, named) {
			return errors.Join(cmp.Or(err, errMoved), root.Close())
		}
	}
	t.held = root
	return nil
}

// deleted reports whether a held folder, or its one file, is no more. One that was renamed still is.
func (t *tree) deleted() bool {
	info, err := t.held.Lstat(cmp.Or(t.only, "."))
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	return t.only != "" && !info.Mode().IsRegular() || info.Sys().(*syscall.Stat_t).Nlink == 0
}

func missing(name string) bool {
	_, err := os.Lstat(name)
	return errors.Is(err, fs.ErrNotExist)
}

package disk

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sync/errgroup"
)

// Replace puts data at name in one step, once it is on the disk.
func Replace(name string, data []byte, mode fs.FileMode) error {
	f, err := os.CreateTemp(path.Dir(name), "."+path.Base(name)+"-")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Chmod(mode), Sync(f, nil)); err == nil {
		err = os.Rename(f.Name(), name)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}

// Save is Replace for a value, as gob, which keeps paths as bytes. It also waits for the name.
func Save[T any](name string, value *T) error {
	var data bytes.Buffer
	if err := errors.Join(gob.NewEncoder(&data).Encode(value), os.MkdirAll(path.Dir(name), 0o700)); err != nil {
		return err
	}
	if err := Replace(name, data.Bytes(), 0o600); err != nil {
		return err
	}
	return Sync(os.Open(path.Dir(name)))
}

// Load reads what Save wrote.
func Load[T any](name string, value *T) error {
	data, err := os.ReadFile(name)
	if err == nil && gob.NewDecoder(bytes.NewReader(data)).Decode(value) != nil {
		return fmt.Errorf("%s is damaged", name)
	}
	return err
}

// Sync waits until a file or folder is on the disk. It takes the results of an open, and closes the file.
func Sync(f *os.File, err error) error {
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// SyncAll is Sync for many, which then share the commits of the file system's journal.
func SyncAll(root *os.Root, names []string) error {
	var g errgroup.Group
	g.SetLimit(32)
	for _, name := range names {
		g.Go(func() error {
			if info, err := root.Lstat(name); err != nil || !info.IsDir() && !info.Mode().IsRegular() || info.Mode()&0o400 == 0 {
				return nil //nolint:nilerr // only what can be opened can be synced
			}
			f, err := root.Open(name)
			if err != nil {
				return err
			}
			return errors.Join(syncOne(f), f.Close())
		})
	}
	if err := g.Wait(); err != nil || len(names) == 0 {
		return err
	}
	return syncDrive(root)
}

package image

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/oxpen/oxpen/internal/disk"
)

// layerSize is the most that a layer holds.
const layerSize = 16 << 30

// Layer returns a disk of what has been installed on top of root. contents names that. If there is
// no such layer, fill is given a new writable disk, which is kept only if fill succeeds.
func (c *Cache) Layer(ctx context.Context, root Root, contents string, fill func(disk string) error) (string, error) {
	dir, err := c.entry(ctx, layers, keyOf(root.ID, contents), func(dir string) error {
		if err := NewDisk(filepath.Join(dir, diskFile), layerSize); err != nil {
			return err
		}
		if err := fill(filepath.Join(dir, diskFile)); err != nil {
			return err
		}
		return renew(filepath.Join(dir, diskFile))
	})
	return filepath.Join(dir, diskFile), err
}

// renew puts a clone in a disk's place, where that costs nothing. Apple's hypervisor locks a disk
// that it may write, and does not say when it lets go, while the next machine boots at once.
func renew(name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	if clone := name + ".clone"; disk.Share(f, clone) {
		return errors.Join(disk.Sync(os.Open(clone)), os.Rename(clone, name))
	}
	return nil
}

// DropLayers makes the next runs install anew. A running machine keeps the layer that it has open.
func (c *Cache) DropLayers() error {
	return c.discard(layers, func(entry os.FileInfo) bool { return filepath.Ext(entry.Name()) == "" })
}

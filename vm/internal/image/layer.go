package image

import (
	"context"
	"os"
	"path/filepath"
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
		return fill(filepath.Join(dir, diskFile))
	})
	return filepath.Join(dir, diskFile), err
}

// DropLayers makes the next runs install anew. A running machine keeps the layer that it has open.
func (c *Cache) DropLayers() error {
	return c.discard(layers, func(entry os.FileInfo) bool { return filepath.Ext(entry.Name()) == "" })
}

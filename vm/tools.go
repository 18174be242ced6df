package vm

import (
	"context"
	"errors"

	"github.com/oxpen/oxpen/sandbox"
)

// Install implements [sandbox.Provisioner].
func (b *Backend) Install(ctx context.Context, m sandbox.Machine, name string, fill func(sandbox.Backend) error) (string, error) {
	c := cacheOf(m, b.arch)
	root, err := c.Root(ctx, m.Image)
	if err != nil {
		return "", err
	}
	return c.Layer(ctx, root, name, func(disk string) error {
		// It gets no disk that has seen a checkout, and no limit that was meant for a session.
		g := b.open(sandbox.Machine{Store: m.Store, Image: m.Image, Layer: disk, Notice: m.Notice, Step: m.Step, Proxy: m.Proxy})
		g.installing = true
		return errors.Join(fill(g), g.Close())
	})
}

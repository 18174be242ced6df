package vm

import (
	"context"
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm/internal/image"
)

func cacheOf(m sandbox.Machine, arch string) *image.Cache {
	c := &image.Cache{Dir: filepath.Join(m.Store, "images"), Arch: image.Arch(arch), Proxy: m.Proxy}
	if runtime.GOOS == "linux" {
		c.HostApt = "/etc/apt"
	}
	if m.Step != nil {
		c.Progress = func(p image.Progress) { m.Step(p.Step, p.Done, p.Total) }
	}
	return c
}

// parts are what a machine boots from.
type parts struct {
	kernel, initramfs, root string
	env                     []string // the image's
}

// environ adds the image's variables to a command's, and the image's folders to the end of its PATH.
func (p parts) environ(own []string) []string {
	env := slices.Clone(own)
	for _, pair := range p.env {
		name, value, _ := strings.Cut(pair, "=")
		if i := slices.IndexFunc(env, func(old string) bool { return strings.HasPrefix(old, name+"=") }); i < 0 {
			env = append(env, pair)
		} else if name == "PATH" {
			env[i] += ":" + value
		}
	}
	return env
}

// bootParts gets whatever the cache lacks.
func bootParts(ctx context.Context, m sandbox.Machine, arch string, init *io.SectionReader) (p parts, err error) {
	c := cacheOf(m, arch)
	root, err := c.Root(ctx, m.Image)
	if err != nil {
		return p, err
	}
	kernel, err := c.Kernel(ctx, root)
	if err != nil {
		return p, err
	}
	p.kernel, p.root, p.env = kernel.Path, root.Disk, root.Env
	p.initramfs, err = c.Initramfs(ctx, kernel, init)
	return p, err
}

// Prepare implements [sandbox.Provisioner].
func (b *Backend) Prepare(ctx context.Context, m sandbox.Machine, change sandbox.Preparation) (sandbox.Image, error) {
	c := cacheOf(m, b.arch)
	if err := choose(ctx, c, change); err != nil {
		return sandbox.Image{}, err
	}
	find := c.Root
	if change.Update {
		find = c.UpdateRoot
	}
	root, err := find(ctx, m.Image)
	if err != nil {
		return sandbox.Image{}, err
	}
	kernel, err := c.Kernel(ctx, root)
	if err == nil && change.Update {
		err = c.DropLayers()
	}
	return sandbox.Image{Arch: string(c.Arch), Kernel: kernel.Release, KernelSource: kernel.Source, Source: root.Source, Programs: root.Programs}, err
}

func choose(ctx context.Context, c *image.Cache, change sandbox.Preparation) (err error) {
	if change.Forget {
		err = c.Forget()
	}
	if err == nil && change.Kernel != "" {
		_, err = c.UseKernel(ctx, change.Kernel)
	}
	if err == nil && change.Image != "" {
		_, err = c.UseRoot(ctx, change.Image)
	}
	return err
}

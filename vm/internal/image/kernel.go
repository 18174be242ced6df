package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/oxpen/oxpen/internal/hint"
)

const (
	pinnedRelease = "6.12.122+deb12"
	pinnedVersion = "6.12.122-1~deb12u1"
)

// modules are loaded at boot, with those that they depend on. A kernel may have them built in.
var modules = []struct{ name, why string }{
	{"virtio_blk", "the disks"},
	{"virtio_net", "the link to the host"},
	{"virtio_rng", "entropy from the host"},
	{"ext4", "the disks' file system"},
	{"overlay", "the root and the workspace"},
	{"nf_tables", "the rule that leads to the gateway"},
	{"nft_tproxy", "the rule that leads to the gateway"},
}

// A Kernel is ready for a hypervisor to start.
type Kernel struct {
	Path    string
	Release string // as uname prints it
	Source  string // the file that it came from; empty for the pinned one
	key     string
}

// The files of a kernel's entry.
const (
	kernelFile  = "kernel"
	modulesFile = "modules.cpio"
	releaseFile = "release"
)

const kernelChoice = "kernel"

func kernelKey(packageSum string) string {
	parts := []string{packageSum}
	for _, m := range modules {
		parts = append(parts, m.name)
	}
	return keyOf(parts...)
}

// Kernel returns the kernel that [Cache.UseKernel] chose, or else the pinned one.
func (c *Cache) Kernel(ctx context.Context) (Kernel, error) {
	chosen, err := c.recall(kernelChoice)
	if err != nil {
		return Kernel{}, err
	}
	return c.loadKernel(chosen)
}

// UseKernel unpacks one of Debian's linux-image packages, and chooses it for later runs.
func (c *Cache) UseKernel(ctx context.Context, file string) (Kernel, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return Kernel{}, err
	}
	deb, f, err := openFile(file, maxPackage)
	if err != nil {
		return Kernel{}, err
	}
	defer f.Close()
	sum, err := sha256Of(deb)
	if err != nil {
		return Kernel{}, err
	}
	chosen := choice{file, kernelKey(sum)}
	if _, err := c.entry(ctx, kernels, chosen.Key, func(dir string) error { return c.unpackKernel(ctx, deb, dir) }); err != nil {
		return Kernel{}, hint.With(fmt.Errorf("cannot use %s: %w", file, err), "give Debian's package "+c.packageName()+", or one like it")
	}
	k, err := c.loadKernel(chosen)
	return k, errors.Join(err, c.remember(kernelChoice, chosen))
}

func (c *Cache) packageName() string {
	return "linux-image-" + pinnedRelease + "-cloud-" + string(c.Arch)
}

func (c *Cache) loadKernel(chosen choice) (Kernel, error) {
	dir := c.path(kernels, chosen.Key)
	release, err := os.ReadFile(filepath.Join(dir, releaseFile))
	return Kernel{filepath.Join(dir, kernelFile), strings.TrimSpace(string(release)), chosen.Source, chosen.Key}, c.damaged(err)
}

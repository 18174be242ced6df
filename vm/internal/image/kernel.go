package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oxpen/oxpen/internal/hint"
)

// The kernel is Debian's cloud build. .ci/vm-fixtures reads its release here.
const (
	pinnedRelease = "6.12.122+deb12"
	pinnedVersion = "6.12.122-1~deb12u1"
	pinnedFolder  = "pool/updates/main/l/linux-signed-6.12-" // and the architecture
)

// A pin names a package. Its SHA-1 only finds it in an archive; its SHA-256 decides.
type pin struct {
	sha1, sum string
	size      int64
}

var pinned = map[Arch]pin{
	AMD64: {"1cce891b7f94c1ff5c8d1be6a02721331f26d145", "95d806d878289b463e581b1e8c186bb657f336befb09d0b89f61955132b5b099", 34455688},
	ARM64: {"f4bda494ac12ab5c02f99ef93e5de7e11a03a696", "66e339f3920d3978ff612ead28147de8594b1c98fcae798b1028faa9280c01d8", 28494628},
}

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

// Kernel returns the kernel that [Cache.UseKernel] chose, or else the pinned one, from where apt in root or on the host would look.
func (c *Cache) Kernel(ctx context.Context, root Root) (Kernel, error) {
	chosen, err := c.recall(kernelChoice)
	switch {
	case err != nil:
		return Kernel{}, err
	case !chosen.Local:
		return c.downloadKernel(ctx, pinned[c.Arch], root.Apt)
	case chosen.Key != kernelKey(chosen.Sum) || !touch(c.path(kernels, chosen.Key)):
		return c.UseKernel(ctx, chosen.Source) // this oxpen needs other modules
	}
	return c.loadKernel(chosen)
}

func (c *Cache) downloadKernel(ctx context.Context, deb pin, image Sources) (Kernel, error) {
	remedy := "get Debian's package " + c.packageName() + " yourself, and run `oxpen vm prepare --kernel FILE`"
	_, err := c.entry(ctx, kernels, kernelKey(deb.sum), func(dir string) error {
		host := c.hostSources()
		addresses := c.addressesOf(deb, Sources{slices.Concat(image.Mirrors, host.Mirrors), slices.Concat(image.Archives, host.Archives)})
		if len(addresses) == 0 {
			return errors.New("neither the image nor this machine has an apt source to get it from")
		}
		var failures []string
		for _, address := range addresses {
			via, arrived := c.transportTo(address, c.addressesOf(deb, host)), false
			err := c.withBlobs(ctx, "downloading the kernel", via, []blob{{address, deb.sum, deb.size}}, func(files []*io.SectionReader) error {
				arrived = true
				return c.unpackKernel(ctx, files[0], dir)
			})
			if _, local := errors.AsType[*os.PathError](err); arrived || local || ctx.Err() != nil {
				return err
			}
			server, _, _ := strings.Cut(address, "/pool/")
			failures = append(failures, fmt.Sprintf("%s: %v", strings.TrimSuffix(server, "/file/"+deb.sha1), err))
		}
		remedy = "check the network and $HTTP_PROXY, and try again; or " + remedy
		return fmt.Errorf("no apt source of the image or of this machine gave it (%s)", strings.Join(failures, "; "))
	})
	if err != nil {
		return Kernel{}, hint.With(fmt.Errorf("cannot get the kernel: %w", err), remedy)
	}
	return c.loadKernel(choice{Key: kernelKey(deb.sum)})
}

// addressesOf lists where a package may be, each place once. Archives are slow, and come last.
func (c *Cache) addressesOf(deb pin, s Sources) (addresses []string) {
	// Some servers take a plus for a space, so apt escapes it too.
	inPool := strings.ReplaceAll(fmt.Sprintf("/%s%s/%s_%s_%[2]s.deb", pinnedFolder, c.Arch, c.packageName(), pinnedVersion), "+", "%2b")
	add := func(servers []string, file string) {
		for _, server := range servers {
			if !slices.Contains(addresses, server+file) {
				addresses = append(addresses, server+file)
			}
		}
	}
	add(s.Mirrors, inPool)
	add(s.Archives, "/file/"+deb.sha1)
	return addresses
}

// UseKernel unpacks one of Debian's linux-image packages, and chooses it for later runs.
func (c *Cache) UseKernel(ctx context.Context, file string) (Kernel, error) {
	chosen, err := c.kernelFromFile(ctx, file)
	if err != nil {
		return Kernel{}, hint.With(fmt.Errorf("cannot use the kernel %s: %w", file, err), "give `oxpen vm prepare --kernel` Debian's package "+c.packageName()+", or one like it")
	} else if err := c.remember(kernelChoice, chosen); err != nil {
		return Kernel{}, err
	}
	return c.loadKernel(chosen)
}

func (c *Cache) kernelFromFile(ctx context.Context, file string) (chosen choice, err error) {
	if chosen.Source, err = filepath.Abs(file); err != nil {
		return chosen, err
	}
	deb, f, err := openFile(file, maxPackage)
	if err != nil {
		return chosen, err
	}
	defer f.Close()
	if chosen.Sum, err = sha256Of(deb); err != nil {
		return chosen, err
	}
	chosen.Key, chosen.Local = kernelKey(chosen.Sum), true
	_, err = c.entry(ctx, kernels, chosen.Key, func(dir string) error { return c.unpackKernel(ctx, deb, dir) })
	return chosen, err
}

func (c *Cache) packageName() string {
	return "linux-image-" + pinnedRelease + "-cloud-" + string(c.Arch)
}

func (c *Cache) loadKernel(chosen choice) (Kernel, error) {
	dir := c.path(kernels, chosen.Key)
	release, err := os.ReadFile(filepath.Join(dir, releaseFile))
	return Kernel{filepath.Join(dir, kernelFile), strings.TrimSpace(string(release)), chosen.Source, chosen.Key}, c.damaged(err)
}

package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
)

// DefaultImage has Node, git, Python and a C compiler, on a Debian whose Go can fetch a newer one.
const DefaultImage = "node:24-trixie"

// A Root is an image as a disk, which holds a read-only ext4.
type Root struct {
	Disk   string
	ID     string // of its contents
	Source string // the reference or file that it came from
	Contents
}

// Contents tell what is in an image.
type Contents struct {
	Env      []string // with a PATH
	Programs []string // the names in the folders of that PATH
	Apt      Sources
}

// The files of a root's entry.
const (
	diskFile     = "disk"
	contentsFile = "contents"
)

const defaultChoice = "default image"

// Root returns the image that ref names, or if that is empty the default. A tag is looked up only the first time.
func (c *Cache) Root(ctx context.Context, ref string) (Root, error) {
	return c.root(ctx, ref, false)
}

// UpdateRoot is [Cache.Root] that looks up the tag again, or reads the file again.
func (c *Cache) UpdateRoot(ctx context.Context, ref string) (Root, error) {
	return c.root(ctx, ref, true)
}

func (c *Cache) root(ctx context.Context, ref string, update bool) (Root, error) {
	chosenAs := defaultChoice
	if ref != "" {
		parsed, err := parseReference(ref)
		if err != nil {
			return Root{}, err
		}
		chosenAs = parsed.Name()
	}
	chosen, err := c.recall(chosenAs)
	switch {
	case err != nil:
		return Root{}, err
	case ref == "" && !chosen.Local:
		return c.root(ctx, cmp.Or(chosen.Source, DefaultImage), update)
	case !update && chosen.Key != "" && touch(c.path(roots, chosen.Key)):
		return c.loadRoot(chosen)
	case chosen.Local:
		chosen, err = c.fromFile(ctx, chosen.Source)
	default:
		chosen, err = c.fromRegistry(ctx, ref)
	}
	return c.chooseRoot(chosenAs, chosen, err)
}

// UseRoot makes an image the default. source is a file if it exists and has a slash or a dot, and otherwise a reference.
func (c *Cache) UseRoot(ctx context.Context, source string) (Root, error) {
	_, missing := os.Stat(source)
	isPath := strings.HasPrefix(source, ".") || filepath.IsAbs(source) || strings.Contains(filepath.Base(source)+".", ".tar.")
	if isPath || missing == nil && strings.ContainsAny(source, "./") {
		chosen, err := c.fromFile(ctx, source)
		return c.chooseRoot(defaultChoice, chosen, err)
	}
	chosen, err := c.fromRegistry(ctx, source)
	return c.chooseRoot(defaultChoice, chosen, err)
}

func parseReference(ref string) (name.Reference, error) {
	parsed, err := name.ParseReference(ref)
	if err != nil {
		return nil, hint.With(fmt.Errorf("%q is not the name of an image", ref), "write one such as "+DefaultImage)
	}
	return parsed, nil
}

func (c *Cache) fromRegistry(ctx context.Context, ref string) (choice, error) {
	parsed, err := parseReference(ref)
	if err != nil {
		return choice{}, err
	}
	chosen := choice{Source: ref}
	if chosen.Key, err = c.pull(ctx, parsed); err != nil {
		return choice{}, err
	}
	return chosen, c.remember(parsed.Name(), chosen)
}

// fromFile lets the image answer to its tags, as `docker load` does, so that a policy's vm.image needs no registry.
func (c *Cache) fromFile(ctx context.Context, file string) (choice, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return choice{}, err
	}
	key, tags, err := c.load(ctx, file)
	if err != nil {
		return choice{}, hint.With(fmt.Errorf("cannot use the image %s: %w", file, err),
			cmp.Or(hint.Of(err), "give `oxpen vm prepare --image` what `docker save` writes, an OCI layout, or a tar archive of a root"))
	}
	const maxTags = 32
	chosen := choice{Source: file, Key: key, Local: true}
	for _, tag := range tags[:min(len(tags), maxTags)] {
		if parsed, notTag := name.NewTag(tag); notTag == nil {
			err = errors.Join(err, c.remember(parsed.Name(), chosen))
		}
	}
	return chosen, err
}

func (c *Cache) chooseRoot(as string, chosen choice, err error) (Root, error) {
	if err == nil {
		err = c.remember(as, chosen)
	}
	if err != nil {
		return Root{}, err
	}
	return c.loadRoot(chosen)
}

func (c *Cache) loadRoot(chosen choice) (Root, error) {
	dir := c.path(roots, chosen.Key)
	r := Root{Disk: filepath.Join(dir, diskFile), ID: chosen.Key, Source: chosen.Source}
	err := disk.Load(filepath.Join(dir, contentsFile), &r.Contents)
	return r, c.damaged(err)
}

func (c *Cache) writeRoot(ctx context.Context, dir string, env []string, layers []*io.SectionReader) error {
	f := flattener{layers, c.Arch, c.step(ctx, "unpacking the image", 2*sizeOf(layers)), tree{root: newFolder(), limit: maxFiles}, maxImage}
	if err := f.survey(); err != nil {
		return c.unfit(err)
	}
	sources := f.tree.watchSources()
	if err := create(filepath.Join(dir, diskFile), f.writeDisk); err != nil {
		return hint.With(err, "check that there is room in "+c.Dir)
	}
	contents := Contents{Env: slices.Clone(env), Apt: sources()}
	isPath := func(pair string) bool { return strings.HasPrefix(pair, "PATH=") }
	if !slices.ContainsFunc(env, isPath) {
		contents.Env = append(contents.Env, "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	}
	programs := map[string]*link{}
	for name := range strings.SplitSeq(contents.Env[slices.IndexFunc(contents.Env, isPath)][len("PATH="):], ":") {
		if folder, err := f.tree.folder(name, onlyLook); err == nil {
			maps.Copy(programs, folder.children)
		}
	}
	contents.Programs = slices.Sorted(maps.Keys(programs))
	return disk.Save(filepath.Join(dir, contentsFile), &contents)
}

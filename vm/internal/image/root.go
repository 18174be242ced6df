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

	"github.com/oxpen/oxpen/internal/disk"
)

// A Root is an image as a disk, which holds a read-only ext4.
type Root struct {
	Disk   string
	ID     string   // of its contents
	Source string   // the reference or file that it came from
	Env    []string // the image's, with a PATH
}

// The files of a root's entry.
const (
	diskFile = "disk"
	envFile  = "env"
)

const defaultChoice = "default image"

// Root returns the image that ref names.
func (c *Cache) Root(_ context.Context, _ string) (Root, error) {
	chosen, err := c.recall(defaultChoice)
	if err != nil {
		return Root{}, err
	}
	return c.loadRoot(chosen)
}

// UseRoot makes a disk of an archive, and chooses it for later runs.
func (c *Cache) UseRoot(ctx context.Context, file string) (Root, error) {
	archive, f, err := openFile(file, maxImage)
	if err != nil {
		return Root{}, err
	}
	defer f.Close()
	sum, err := sha256Of(archive)
	if err != nil {
		return Root{}, err
	}
	chosen := choice{file, keyOf(sum)}
	_, err = c.entry(ctx, roots, chosen.Key, func(dir string) error {
		var env []string
		return errors.Join(disk.Save(filepath.Join(dir, envFile), &env), create(filepath.Join(dir, diskFile), func(out *os.File) error {
			return c.flatten(ctx, "unpacking the image", []*io.SectionReader{archive}, out)
		}))
	})
	if err != nil {
		return Root{}, fmt.Errorf("cannot use %s: %w", file, err)
	}
	r, err := c.loadRoot(chosen)
	return r, errors.Join(err, c.remember(defaultChoice, chosen))
}

func (c *Cache) loadRoot(chosen choice) (Root, error) {
	dir := c.path(roots, chosen.Key)
	r := Root{Disk: filepath.Join(dir, diskFile), ID: chosen.Key, Source: chosen.Source}
	err := disk.Load(filepath.Join(dir, envFile), &r.Env)
	if !slices.ContainsFunc(r.Env, func(v string) bool { return strings.HasPrefix(v, "PATH=") }) {
		r.Env = append(r.Env, "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	}
	return r, c.damaged(err)
}

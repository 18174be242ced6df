package image

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// A local is an image on this machine: an OCI layout, as a folder or an archive; what `docker save` writes;
// or a plain archive of a root's contents.
type local struct {
	dir     string
	archive *io.SectionReader
	members map[string]*io.SectionReader
	links   map[string]string
	opened  []io.Closer
}

// maxMembers of an archive are looked at. One that holds layers has far fewer.
const maxMembers = 10_000

// load makes a disk of a local image. It also returns the names that the archive gives the image.
func (c *Cache) load(ctx context.Context, name string) (key string, tags []string, err error) {
	l := &local{members: map[string]*io.SectionReader{}, links: map[string]string{}}
	defer func() {
		for _, f := range l.opened {
			f.Close()
		}
	}()
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		l.dir = name
	} else if err := c.openArchive(ctx, l, name); err != nil {
		return "", nil, err
	}
	var saved []struct {
		Config           string
		RepoTags, Layers []string
	}
	if data, err := l.read(ctx, "manifest.json"); err == nil && json.Unmarshal(data, &saved) == nil && len(saved) > 1 {
		return "", nil, fmt.Errorf("it holds %d images, and not one", len(saved))
	} else if len(saved) == 1 {
		tags = saved[0].RepoTags
	}
	var d description
	var layers []*io.SectionReader
	switch _, notOCI := l.open("oci-layout"); {
	case notOCI == nil:
		d, layers, err = c.readLayout(ctx, l)
	case len(saved) == 1:
		d, layers, err = c.readSaved(ctx, l, saved[0].Config, saved[0].Layers)
	case l.archive == nil:
		err = errors.New("the folder is not an OCI layout")
	default:
		layers = []*io.SectionReader{l.archive}
		d.layers, err = c.measure(ctx, layers)
	}
	if err == nil {
		_, err = c.entry(ctx, roots, d.key(), func(dir string) error { return c.writeRoot(ctx, dir, d.env, layers) })
	}
	return d.key(), tags, err
}

func (c *Cache) openArchive(ctx context.Context, l *local, name string) error {
	archive, f, err := openFile(name, maxImage)
	if err != nil {
		return err
	}
	l.opened = append(l.opened, f)
	head := make([]byte, magicLength)
	if _, _ = archive.ReadAt(head, 0); decompressor(head) != nil { // what is too short is no archive, as is said below
		if archive, err = c.inflate(ctx, l, archive); err != nil {
			return err
		}
	}
	l.archive = fromStart(archive)
	for r := tar.NewReader(archive); len(l.members)+len(l.links) < maxMembers; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("it is not a whole tar archive (%w)", err)
		}
		offset, _ := archive.Seek(0, io.SeekCurrent) // that cannot fail
		if name := path.Clean("/" + h.Name); len(name)+len(h.Linkname) > maxPath {
			continue
		} else if h.Typeflag == tar.TypeReg {
			l.members[name] = io.NewSectionReader(archive, offset, h.Size)
		} else if h.Typeflag == tar.TypeSymlink {
			l.links[name] = path.Join(path.Dir(name), h.Linkname) // Docker's way with a layer that comes twice
		}
	}
	return nil
}

// inflate makes a copy in which one can seek. It has no name, so that a kill leaves nothing.
func (c *Cache) inflate(ctx context.Context, l *local, packed *io.SectionReader) (*io.SectionReader, error) {
	if err := os.MkdirAll(c.path(downloads, ""), 0o700); err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(c.path(downloads, ""), "")
	if err != nil {
		return nil, err
	}
	l.opened = append(l.opened, f)
	r, err := decompressed(c.step(ctx, "decompressing the image", packed.Size()).reader(packed))
	if err = errors.Join(err, os.Remove(f.Name())); err != nil {
		return nil, err
	}
	size, err := io.Copy(f, limited(ctx, r, "what it unpacks to", maxImage))
	return io.NewSectionReader(f, 0, size), err
}

func (l *local) open(name string) (*io.SectionReader, error) {
	name = path.Clean("/" + name)
	if l.dir != "" {
		r, f, err := openFile(filepath.Join(l.dir, name), maxImage)
		if err == nil {
			l.opened = append(l.opened, f)
		}
		return r, err
	} else if target, ok := l.links[name]; ok {
		name = target
	}
	if r := l.members[name]; r != nil {
		return fromStart(r), nil
	}
	return nil, fmt.Errorf("%.200q in it: %w", name[1:], fs.ErrNotExist)
}

func (l *local) read(ctx context.Context, name string) ([]byte, error) {
	r, err := l.open(name)
	if err != nil {
		return nil, err
	}
	return readDocument(ctx, r)
}

func (c *Cache) measure(ctx context.Context, layers []*io.SectionReader) (blobs []blob, err error) {
	progress := c.step(ctx, "checking the image", sizeOf(layers))
	for _, l := range layers {
		sum, err := sha256Of(progress.reader(fromStart(l)))
		if err != nil {
			return nil, err
		}
		blobs = append(blobs, blob{sum: sum, size: l.Size()})
	}
	return blobs, nil
}

// openLayers checks each against its digest, for which matches knows where to look.
func (c *Cache) openLayers(ctx context.Context, l *local, names []string, matches func(i int, sum string) bool) ([]blob, []*io.SectionReader, error) {
	if len(names) > maxLayers {
		return nil, nil, fmt.Errorf("it has more than %d layers", maxLayers)
	}
	layers := make([]*io.SectionReader, len(names))
	for i, name := range names {
		var err error
		if layers[i], err = l.open(name); err != nil {
			return nil, nil, err
		}
	}
	blobs, err := c.measure(ctx, layers)
	for i, b := range blobs {
		if !matches(i, b.sum) {
			return nil, nil, fmt.Errorf("the layer %.200q does not match its digest", names[i])
		}
	}
	return blobs, layers, err
}

func (c *Cache) readLayout(ctx context.Context, l *local) (description, []*io.SectionReader, error) {
	index, err := l.read(ctx, "index.json")
	if err != nil {
		return description{}, nil, err
	}
	d, err := c.describe(index, func(_ document, digest string) ([]byte, error) {
		return l.read(ctx, "blobs/"+strings.Replace(digest, ":", "/", 1))
	})
	if err != nil {
		return d, nil, err
	}
	var names []string
	for _, b := range d.layers {
		names = append(names, "blobs/sha256/"+b.sum)
	}
	_, layers, err := c.openLayers(ctx, l, names, func(i int, sum string) bool { return sum == d.layers[i].sum })
	return d, layers, err
}

func (c *Cache) readSaved(ctx context.Context, l *local, config string, names []string) (description, []*io.SectionReader, error) {
	data, err := l.read(ctx, config)
	if err != nil {
		return description{}, nil, err
	}
	d, plain, err := c.readConfig(data)
	if err != nil {
		return d, nil, c.unfit(err)
	}
	var layers []*io.SectionReader
	// Docker stores a layer plain. Others compress it, and name it by its digest.
	d.layers, layers, err = c.openLayers(ctx, l, names, func(i int, sum string) bool {
		return i < len(plain) && plain[i].Hex == sum || strings.Contains(names[i], sum)
	})
	return d, layers, err
}

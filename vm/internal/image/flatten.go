package image

import (
	"archive/tar"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/Microsoft/hcsshim/ext4/tar2ext4"
	"github.com/ulikunitz/xz"
)

// Limits on an image.
const (
	maxImage     = 32 << 30 // packed, and unpacked
	maxLayers    = 256
	maxFiles     = 2_000_000
	maxNameBytes = 512 << 20 // of all paths and links together, which are kept in memory
)

// A flattener turns layers into one file system. It reads them twice: to learn what is left at the end,
// then to copy that. go-containerregistry's Extract reads once, and so loses a hard link's
// contents when a later layer replaces or removes its other name.
type flattener struct {
	layers   []*io.SectionReader
	arch     Arch
	progress *meter
	tree     tree
	maxBytes int64
}

func sizeOf(layers []*io.SectionReader) (size int64) {
	for _, l := range layers {
		size += l.Size()
	}
	return size
}

// writeDisk comes after survey.
func (f *flattener) writeDisk(out *os.File) error {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := f.writeArchive(tar.NewWriter(w))
		w.CloseWithError(err)
		written <- err
	}()
	err := tar2ext4.ConvertTarToExt4(r, out, tar2ext4.MaximumDiskSize(2*maxImage))
	_ = r.Close()                     // it never fails
	f.progress.tell(f.progress.limit) // an archive's last bytes are not read
	if cause := <-written; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	return err
}

// each visits the entries of all layers, lowest first.
func (f *flattener) each(visit func(h *tar.Header, at place, content io.Reader) error) error {
	unpacked := meter{ctx: f.progress.ctx, what: "what it unpacks to", limit: f.maxBytes}
	for i, layer := range f.layers {
		r, err := decompressed(f.progress.reader(fromStart(layer)))
		if err != nil {
			return err
		} else if _, ok := r.(*xz.Reader); ok {
			return errors.New("a layer is compressed with xz, and not gzip or zstd") // it could ask for 4 GiB of memory
		}
		archive := tar.NewReader(unpacked.reader(r))
		for at := (place{layer: i}); ; at.index++ {
			h, err := archive.Next()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
			if err := visit(h, at, archive); err != nil {
				return fmt.Errorf("%.200q: %w", h.Name, err)
			}
		}
	}
	return nil
}

// survey builds the tree. It also checks the programs, since a plain archive names no platform and a manifest may lie.
func (f *flattener) survey() error {
	var size, nameBytes int64 // a sparse file is larger than the bytes that are read for it
	var native, foreign bool
	err := f.each(func(h *tar.Header, at place, content io.Reader) error {
		if h.Size < 0 || h.Size > f.maxBytes-size {
			return tooLarge("what the image unpacks to", f.maxBytes)
		} else if nameBytes += int64(len(h.Name) + len(h.Linkname)); nameBytes > maxNameBytes {
			return tooLarge("the list of the image's names", maxNameBytes)
		}
		size += h.Size
		var head [elfHead]byte
		if n, _ := io.ReadFull(content, head[:]); h.Mode&0o111 != 0 && machineOf(head[:n]) != elf.EM_NONE {
			ours := machineOf(head[:]) == arches[f.arch].machine
			native, foreign = native || ours, foreign || !ours
		}
		return f.tree.apply(h, at)
	})
	switch {
	case err != nil:
		return err
	case foreign && !native:
		return fmt.Errorf("its programs are not for %s", f.arch)
	case !native:
		return errors.New("it holds no Linux program")
	}
	return nil
}

func (f *flattener) writeArchive(w *tar.Writer) error {
	write := func(name string, h tar.Header) error {
		h.Name, h.Format = name, tar.FormatGNU // which takes any bytes in a name
		return w.WriteHeader(&h)
	}
	type file struct {
		*inode
		names []string
	}
	files := map[place]file{}
	nameBytes := 0 // links may have led to longer paths than the layers gave
	err := walk(f.tree.root, "", func(name string, node *inode) error {
		if nameBytes += len(name); nameBytes > maxNameBytes {
			return tooLarge("the list of the image's names", maxNameBytes)
		} else if node.header.Typeflag != tar.TypeReg {
			return write(name, node.header)
		}
		files[node.place] = file{node, append(files[node.place].names, name)}
		return nil
	})
	if err != nil {
		return err
	}
	err = f.each(func(_ *tar.Header, at place, content io.Reader) error {
		kept, ok := files[at]
		if !ok {
			return nil
		} else if kept.copied != nil {
			content = io.TeeReader(content, kept.copied)
		}
		err := write(kept.names[0], kept.header)
		if err == nil {
			_, err = io.Copy(w, content)
		}
		for _, name := range kept.names[1:] {
			if err == nil {
				err = write(name, tar.Header{Typeflag: tar.TypeLink, Linkname: kept.names[0]})
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return w.Close()
}

package image

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/oxpen/oxpen/vm/internal/image/boot"
)

// Limits on a kernel's package.
const (
	maxPackage  = 256 << 20
	maxUnpacked = 1 << 30
	maxModule   = 32 << 20
	maxModules  = 64 // that are loaded
)

// debData returns the data archive of a Debian package; see deb(5).
func debData(deb *io.SectionReader) (*io.SectionReader, error) {
	const magic = "!<arch>\n"
	var head [60]byte
	if _, err := deb.ReadAt(head[:len(magic)], 0); err != nil || string(head[:len(magic)]) != magic {
		return nil, errors.New("it is not a Debian package")
	}
	for offset := int64(len(magic)); ; {
		_, err := deb.ReadAt(head[:], offset)
		size, sizeErr := strconv.ParseInt(strings.TrimSpace(string(head[48:58])), 10, 64)
		if offset += int64(len(head)); err != nil || sizeErr != nil || size < 0 || size > deb.Size()-offset {
			return nil, errors.New("it is cut short or damaged")
		}
		if bytes.HasPrefix(head[:], []byte("data.tar")) {
			return io.NewSectionReader(deb, offset, size), nil
		}
		offset += size + size%2
	}
}

// A kernelPackage is what matters of a linux-image package.
type kernelPackage struct {
	release string
	kernel  []byte
	modules map[string][]byte // as stored; nil for one that is built in
}

func moduleName(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

func readKernelPackage(data io.Reader) (*kernelPackage, error) {
	p := &kernelPackage{modules: map[string][]byte{}}
	for archive := tar.NewReader(data); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return p, nil
		} else if err != nil {
			return nil, err
		}
		name := strings.TrimPrefix(path.Clean("/"+h.Name), "/usr")
		release, isKernel := strings.CutPrefix(name, "/boot/vmlinuz-")
		switch {
		case h.Typeflag != tar.TypeReg:
		case h.PAXRecords["GNU.sparse.major"] != "" || h.PAXRecords["GNU.sparse.size"] != "":
			return nil, errors.New("it holds a sparse file") // whose holes no limit would count
		case isKernel:
			p.release = release
			p.kernel, err = io.ReadAll(archive)
		case !strings.HasPrefix(name, "/lib/modules/"):
		case path.Base(name) == "modules.builtin":
			var list []byte
			list, err = io.ReadAll(io.LimitReader(archive, 1<<20))
			for file := range strings.FieldsSeq(string(list)) {
				p.modules[moduleName(file)] = nil
			}
		case strings.Contains(path.Base(name), ".ko"):
			p.modules[moduleName(name)], err = io.ReadAll(archive)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (c *Cache) unpackKernel(ctx context.Context, deb *io.SectionReader, dir string) error {
	packed, err := debData(deb)
	if err != nil {
		return err
	}
	const step = "unpacking the kernel"
	data, err := decompressed(c.step(ctx, step, packed.Size()).reader(packed))
	if err != nil {
		return err
	}
	p, err := readKernelPackage(limited(ctx, data, "what it unpacks to", maxUnpacked))
	if err != nil {
		return err
	} else if c.report(step, packed.Size(), packed.Size()); p.kernel == nil {
		return errors.New("it holds no kernel")
	} else if err := c.Arch.checkKernel(p.kernel); err != nil {
		return err
	}
	var archive bytes.Buffer
	w := moduleWriter{from: p, to: &cpio{w: &archive}, seen: map[string]bool{}}
	for _, m := range modules {
		if err := w.add(ctx, m.name); err != nil {
			return fmt.Errorf("%w, needed for %s", err, m.why)
		}
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, kernelFile), p.kernel, 0o600),
		os.WriteFile(filepath.Join(dir, modulesFile), archive.Bytes(), 0o600),
		os.WriteFile(filepath.Join(dir, releaseFile), []byte(p.release), 0o600))
}

// A moduleWriter numbers modules in an order in which they load. It decompresses them once, so that no boot has to.
type moduleWriter struct {
	from    *kernelPackage
	to      *cpio
	seen    map[string]bool
	written int
}

func (w *moduleWriter) add(ctx context.Context, name string) error {
	packed, ok := w.from.modules[name]
	switch {
	case !ok:
		return fmt.Errorf("it lacks the module %q", name)
	case packed == nil || w.seen[name]:
		return nil
	case len(w.seen) == maxModules:
		return fmt.Errorf("it would load more than %d modules", maxModules)
	}
	w.seen[name] = true
	module, needs, err := readModule(ctx, packed)
	if err != nil {
		return fmt.Errorf("cannot read the module %q (%w)", name, err)
	}
	for _, other := range needs {
		if err := w.add(ctx, moduleName(other)); err != nil {
			return err
		}
	}
	w.written++
	w.to.file(fmt.Sprintf("%s/%02d-%s", boot.ModuleDir, w.written, name), 0o400, int64(len(module)), bytes.NewReader(module))
	return w.to.err
}

func readModule(ctx context.Context, packed []byte) (module []byte, needs []string, err error) {
	r, err := decompressed(bytes.NewReader(packed))
	if err != nil {
		return nil, nil, err
	}
	if module, err = io.ReadAll(limited(ctx, r, "it", maxModule)); err != nil {
		return nil, nil, err
	}
	f, err := elf.NewFile(bytes.NewReader(module))
	if err != nil {
		return nil, nil, err
	}
	section := f.Section(".modinfo")
	if section == nil {
		return nil, nil, errors.New("it has no .modinfo")
	}
	info, err := io.ReadAll(io.LimitReader(section.Open(), 1<<20))
	for field := range strings.SplitSeq(string(info), "\x00") {
		if list, ok := strings.CutPrefix(field, "depends="); ok && list != "" {
			needs = strings.Split(list, ",")
		}
	}
	return module, needs, err
}

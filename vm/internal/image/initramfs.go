package image

import (
	"bufio"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/vm/internal/image/boot"
)

// Initramfs returns a file that makes k start init, a static Linux program. It is not compressed: that boots sooner.
func (c *Cache) Initramfs(ctx context.Context, k Kernel, init *io.SectionReader) (string, error) {
	id, err := c.identify(init)
	if err != nil {
		return "", hint.With(fmt.Errorf("the guest's init %w", err), "build it with GOOS=linux GOARCH="+string(c.Arch)+" CGO_ENABLED=0")
	}
	const name = "initramfs"
	dir, err := c.entry(ctx, initramfss, keyOf(k.key, id), func(dir string) error {
		loadable, err := os.ReadFile(filepath.Join(filepath.Dir(k.Path), modulesFile))
		if err != nil {
			return c.damaged(err)
		}
		return create(filepath.Join(dir, name), func(f *os.File) error {
			w := bufio.NewWriterSize(f, 1<<20)
			archive := cpio{w: w}
			for _, dir := range []string{"/dev", "/mnt", "/proc", "/sys", boot.ModuleDir} {
				archive.header(dir, unix.S_IFDIR|0o755, 0, 0, 0)
			}
			// The kernel opens the one for init, and Go's runtime the other.
			archive.header("/dev/console", unix.S_IFCHR|0o600, 0, 5, 1)
			archive.header("/dev/null", unix.S_IFCHR|0o666, 0, 1, 3)
			archive.file("/init", 0o755, init.Size(), fromStart(init))
			archive.write(loadable)
			archive.header("TRAILER!!!", 0, 0, 0, 0)
			return errors.Join(archive.err, w.Flush())
		})
	})
	return filepath.Join(dir, name), err
}

// identify checks a program, and returns what tells it from other builds. Each run pays for this.
func (c *Cache) identify(program *io.SectionReader) (string, error) {
	f, err := elf.NewFile(program)
	switch {
	case err != nil:
		return "", errors.New("is not a Linux program")
	case f.Machine != arches[c.Arch].machine:
		return "", fmt.Errorf("is not a program for %s", c.Arch)
	case slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }):
		return "", errors.New("needs shared libraries")
	}
	// The program is our own, so a checksum will do, at a tenth of a hash's cost.
	ieee, castagnoli := crc32.NewIEEE(), crc32.New(crc32.MakeTable(crc32.Castagnoli))
	if _, err := io.CopyBuffer(io.MultiWriter(ieee, castagnoli), fromStart(program), make([]byte, 1<<18)); err != nil {
		return "", fmt.Errorf("cannot be read: %w", err)
	}
	return fmt.Sprint(program.Size(), ieee.Sum32(), castagnoli.Sum32()), nil
}

// A cpio writes the "newc" format of the kernel's Documentation/driver-api/early-userspace/buffer-format.rst.
type cpio struct {
	w      io.Writer
	offset int64
	err    error
}

func (a *cpio) write(b []byte) {
	if a.err == nil {
		_, a.err = a.w.Write(b)
		a.offset += int64(len(b))
	}
}

func (a *cpio) align() { a.write(make([]byte, -a.offset&3)) }

func (a *cpio) header(name string, mode uint32, size int64, major, minor int) {
	name = strings.TrimPrefix(name, "/") + "\x00"
	const inode, owner, links, modified, device, checksum = 0, 0, 1, 0, 0, 0
	a.write(fmt.Appendf(nil, "070701"+strings.Repeat("%08x", 13)+"%s",
		inode, mode, owner, owner, links, modified, size, device, device, major, minor, len(name), checksum, name))
	a.align()
}

func (a *cpio) file(name string, mode uint32, size int64, content io.Reader) {
	if a.header(name, unix.S_IFREG|mode, size, 0, 0); a.err == nil {
		_, a.err = io.CopyN(a.w, content, size)
		a.offset += size
	}
	a.align()
}

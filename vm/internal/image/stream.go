package image

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// maxWindow bounds the memory that a zstd stream may ask for.
const maxWindow = 128 << 20

// magicLength is how much of a stream tells its compression.
const magicLength = 6

// decompressor returns nil unless head starts gzip, zstd or xz.
func decompressor(head []byte) func(io.Reader) (io.Reader, error) {
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")):
		// With no goroutines it needs no closing.
		return func(r io.Reader) (io.Reader, error) {
			return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		}
	case bytes.HasPrefix(head, []byte("\xfd7zXZ\x00")):
		return func(r io.Reader) (io.Reader, error) { return xz.NewReader(r) }
	}
	return nil
}

// decompressed passes on as it is what is not compressed.
func decompressed(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(r, 1<<16)
	head, _ := buffered.Peek(magicLength) // the next read meets the same error
	if undo := decompressor(head); undo != nil {
		return undo(buffered)
	}
	return buffered, nil
}

// A meter counts what is read through it. It stops at a limit, and when its context ends.
type meter struct {
	ctx         context.Context
	what        string // for the error at the limit
	done, limit int64
	tell        func(done int64) // optional
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (m *meter) reader(r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		if m.ctx.Err() != nil {
			return 0, context.Cause(m.ctx)
		}
		n, err := r.Read(p)
		if m.done += int64(n); m.done > m.limit {
			return 0, tooLarge(m.what, m.limit)
		}
		if m.tell != nil {
			m.tell(m.done)
		}
		return n, err
	})
}

func limited(ctx context.Context, r io.Reader, what string, limit int64) io.Reader {
	return (&meter{ctx: ctx, what: what, limit: limit}).reader(r)
}

func tooLarge(what string, limit int64) error {
	return fmt.Errorf("%s is larger than %s", what, inUnits(limit))
}

// inUnits is for limits, which are round in binary units.
func inUnits(size int64) string {
	units := []string{"bytes", "KiB", "MiB", "GiB", "TiB"}
	for ; len(units) > 1 && size >= 1<<10; size >>= 10 {
		units = units[1:]
	}
	return fmt.Sprint(size, " ", units[0])
}

// step returns a meter that reports its progress through total bytes.
func (c *Cache) step(ctx context.Context, step string, total int64) *meter {
	return &meter{ctx: ctx, what: "a file that changed meanwhile", limit: total, tell: func(done int64) { c.report(step, done, total) }}
}

func fromStart(r *io.SectionReader) *io.SectionReader { return io.NewSectionReader(r, 0, r.Size()) }

func sha256Of(r io.Reader) (string, error) {
	h := sha256.New()
	_, err := io.Copy(h, r)
	return hex.EncodeToString(h.Sum(nil)), err
}

// openFile opens a regular file of at most limit bytes.
func openFile(name string, limit int64) (*io.SectionReader, io.Closer, error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, nil, err
	case !info.Mode().IsRegular():
		return nil, nil, errors.New("it is not a regular file")
	case info.Size() > limit:
		return nil, nil, tooLarge("it", limit)
	}
	f, err := os.Open(name)
	return io.NewSectionReader(f, 0, info.Size()), f, err
}

// create writes a new file.
func create(name string, write func(*os.File) error) error {
	f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}

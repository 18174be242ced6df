package image

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// The sizes that a writable disk may have.
const (
	MinDisk = 128 << 20
	MaxDisk = 4 << 40
)

// template is an empty ext4 of MinDisk bytes: those of its blocks that are not zeros, gzipped.
// `go test -run Template -update` makes it.
//
//go:embed empty.ext4.gz
var template []byte

type templateBlock struct {
	Offset int64
	Data   [4096]byte
}

// NewDisk makes a sparse file that holds an empty ext4, which boot.MountData grows to size, taken down to whole MiB.
// A disk that exists keeps its contents, and is enlarged but never shrunk.
func NewDisk(name string, size int64) error {
	if size < MinDisk || size > MaxDisk {
		return fmt.Errorf("a VM's disk holds from %s to %s", inUnits(MinDisk), inUnits(MaxDisk))
	}
	size &^= 1<<20 - 1
	if info, err := os.Stat(name); err == nil && info.Size() < size {
		return os.Truncate(name, size)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(name), "."+filepath.Base(name)+"-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name()) //nolint:errcheck // it is a second name, or nearly empty
	if err := errors.Join(f.Truncate(size), writeTemplate(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	// Unlike a rename, this never replaces a disk that another run has made meanwhile.
	if err := os.Link(f.Name(), name); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func writeTemplate(f io.WriterAt) error {
	blocks, err := decompressed(bytes.NewReader(template))
	for err == nil {
		var b templateBlock
		if err = binary.Read(blocks, binary.LittleEndian, &b); err == nil {
			_, err = f.WriteAt(b.Data[:], b.Offset)
		} else if errors.Is(err, io.EOF) {
			return nil
		}
	}
	return err
}

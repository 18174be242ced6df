// Package recording keeps what a command showed, with its timing, and plays it back.
//
// Only what draws is kept, and credentials are masked before anything is stored. The reader trusts
// nothing: whatever the bytes, it needs little memory, and gives out only text and its styles.
//
// It knows a credential by its value, shape or label, so it can miss one.
package recording

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"time"

	"github.com/oxpen/oxpen/internal/hint"
)

// A recording is a series of entries: a kind, a length of two bytes, a time in microseconds of eight, and the data.
// None crosses the end of a block, and each block begins with one that tells where the latest key frame is.
// So a moment is found by halving, with no index, and a recording that is cut anywhere is whole up to there.
const (
	blockSize  = 16 << 10
	entryHead  = 11
	magic      = "oxpen tape 1"
	blockHead  = entryHead + len(magic) + 8
	maxKeySpan = 32 << 20 // from a key frame to a block that names it
)

type kind byte

const (
	padding  kind = 0   // to the end of the block
	blockTop kind = 'B' // the magic, and the offset of a start or a keyFrame
	start    kind = 'S' // a size: a run begins, on an empty screen
	resize   kind = 'R' // a size
	output   kind = 'O' // of a terminal
	piped    kind = 'P' // output that is lines of any width
	keyFrame kind = 'K' // a size: the keyData that follows draws the screen as it is
	keyData  kind = 'k'
)

type entry struct {
	kind kind
	time int64
	data []byte
}

func (e entry) when() time.Time { return time.UnixMicro(e.time) }

func (e entry) draws() bool { return e.kind == output || e.kind == piped }

func (e entry) appendTo(out []byte) []byte {
	out = binary.BigEndian.AppendUint16(append(out, byte(e.kind)), uint16(len(e.data)))
	return append(binary.BigEndian.AppendUint64(out, uint64(e.time)), e.data...)
}

func sizeData(width, height int) []byte {
	return binary.BigEndian.AppendUint32(nil, uint32(width)<<16|uint32(height))
}

// size is of an entry that a scanner has checked.
func (e entry) size() (width, height int) {
	return int(binary.BigEndian.Uint16(e.data)), int(binary.BigEndian.Uint16(e.data[2:]))
}

// ErrEmpty says that a session has no recording.
var ErrEmpty = errors.New("the session has no recording of its terminal")

func damaged(offset int64) error {
	return hint.With(fmt.Errorf("the recording is damaged at byte %d, or is from a later release", offset), "`oxpen verify` tells whether it was altered")
}

// parse returns the entry that data begins with, if it is whole.
func parse(data []byte) (e entry, ok bool) {
	if len(data) < entryHead {
		return e, false
	}
	end := entryHead + int(binary.BigEndian.Uint16(data[1:]))
	if end > len(data) {
		return e, false
	}
	return entry{kind(data[0]), int64(binary.BigEndian.Uint64(data[3:])), data[entryHead:end]}, true
}

func (e entry) valid() bool {
	const year2200 = 7258118400e6
	if e.time < 0 || e.time >= year2200 {
		return false
	}
	switch e.kind {
	case blockTop:
		return len(e.data) == blockHead-entryHead && string(e.data[:len(magic)]) == magic
	case start, resize, keyFrame:
		return len(e.data) == 4
	case output, piped, keyData:
		return true
	default:
		return false
	}
}

// A scanner reads entries in order.
type scanner struct {
	from   *io.SectionReader
	offset int64
	block  []byte
	loaded int64 // the offset of block
}

// peek returns the next entry, whose data lasts until the next block is read. At the end it gives io.EOF.
func (s *scanner) peek() (entry, error) {
	for s.offset < s.from.Size() {
		top := s.offset - s.offset%blockSize
		if s.block == nil || s.loaded != top {
			block := slices.Grow(s.block[:0], blockSize)[:min(blockSize, s.from.Size()-top)]
			s.block = nil
			if err := readAt(s.from, block, top); err != nil {
				return entry{}, err
			}
			s.block, s.loaded = block, top
		}
		rest := s.block[s.offset-top:]
		switch e, whole := parse(rest); {
		case kind(rest[0]) == padding && s.offset > top:
			s.offset = top + blockSize
		case !whole && len(s.block) < blockSize:
			return entry{}, io.EOF // it was cut short
		case !whole || !e.valid() || (e.kind == blockTop) != (s.offset == top):
			return entry{}, damaged(s.offset)
		case e.kind == blockTop:
			s.skip(e)
		default:
			return e, nil
		}
	}
	return entry{}, io.EOF
}

func (s *scanner) skip(e entry) { s.offset += int64(entryHead + len(e.data)) }

// each calls f with the entries that begin before an offset, until f returns an error.
func (s *scanner) each(end int64, f func(entry) error) error {
	for {
		e, err := s.peek()
		if errors.Is(err, io.EOF) || s.offset >= end {
			return nil
		} else if err != nil {
			return err
		} else if err := f(e); err != nil {
			return err
		}
		s.skip(e)
	}
}

func readAt(from io.ReaderAt, p []byte, offset int64) error {
	if n, err := from.ReadAt(p, offset); n == len(p) {
		return nil
	} else if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return damaged(offset)
}

func readTop(from io.ReaderAt, block int64) (entry, error) {
	head := make([]byte, blockHead)
	if err := readAt(from, head, block); err != nil {
		return entry{}, err
	} else if e, _ := parse(head); e.kind == blockTop && e.valid() {
		return e, nil
	}
	return entry{}, damaged(block)
}

// findBlock returns the offsets of the last block that begins no later than a time, or of the first, and of its key frame.
func findBlock(from *io.SectionReader, micros int64) (block, key int64, err error) {
	top := func(i int) entry {
		e, failure := readTop(from, int64(i)*blockSize)
		err = cmp.Or(err, failure)
		return e
	}
	blocks := int((from.Size()-int64(blockHead))/blockSize) + 1
	i := max(sort.Search(blocks, func(i int) bool { return top(i).time > micros })-1, 0)
	e := top(i)
	if err != nil {
		return 0, 0, err
	}
	block, key = int64(i)*blockSize, int64(binary.BigEndian.Uint64(e.data[len(magic):]))
	if key < 0 || key > block || block-key > maxKeySpan {
		return 0, 0, damaged(block)
	}
	return block, key, nil
}

package record

import (
	"bufio"
	"bytes"
	"compress/flate"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/oxpen/oxpen/event"
)

// A bundle is a source in a file.
type bundle struct {
	io.Closer
	name                        string
	file                        *io.SectionReader
	events, recording, contents table

	mu      sync.Mutex
	inflate io.ReadCloser
	input   *bufio.Reader
	recent  []inflated // the latest last
}

type table struct{ offset, count int64 }

func (t table) end() int64 { return t.offset + t.count*entrySize }

type inflated struct {
	entry
	data []byte
}

// entries reads those from one index to another.
func (b *bundle) entries(t table, from, to int64) ([]entry, error) {
	data := make([]byte, (to-from)*entrySize)
	if _, err := b.file.ReadAt(data, t.offset+from*entrySize); err != nil {
		return nil, b.damaged(err)
	}
	list := make([]entry, 0, to-from)
	for one := range slices.Chunk(data, entrySize) {
		list = append(list, decodeEntry(one))
	}
	return list, nil
}

func (b *bundle) entry(t table, i int64) (entry, error) {
	list, err := b.entries(t, i, i+1)
	if err != nil {
		return entry{}, err
	}
	return list[0], nil
}

// search returns the index of the first entry that is beyond something, in a table that is sorted by it.
func (b *bundle) search(t table, beyond func(entry) bool) (int64, error) {
	low, high := int64(0), t.count
	for low < high {
		middle := low + (high-low)/2
		if e, err := b.entry(t, middle); err != nil {
			return 0, err
		} else if beyond(e) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low, nil
}

// block inflates no more than the entry states. What it returns is shared, and must not be changed.
func (b *bundle) block(e entry) ([]byte, error) {
	const kept, keptSize = 32, 4 * blockSize
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.recent, func(old inflated) bool { return old.entry == e }); i >= 0 {
		return b.recent[i].data, nil
	} else if e.Size > maxBlock || e.Stored > e.Size+e.Size/64+64 || e.Offset < 0 || e.Offset > b.events.offset-int64(e.Stored) {
		return nil, b.damaged(errors.New("a block is too large, or lies outside it"))
	}
	stored := io.NewSectionReader(b.file, e.Offset, int64(e.Stored))
	if b.input == nil {
		b.input = bufio.NewReaderSize(stored, blockSize/4)
		b.inflate = flate.NewReader(b.input)
	}
	b.input.Reset(stored)
	_ = b.inflate.(flate.Resetter).Reset(b.input, nil) // it cannot fail
	data := make([]byte, e.Size+1)
	if n, _ := io.ReadFull(b.inflate, data); n != int(e.Size) {
		return nil, b.damaged(errors.New("a block does not inflate to its stated size"))
	}
	// One large block is kept too, since a walk comes back to it.
	b.recent = slices.DeleteFunc(b.recent[max(len(b.recent)+1-kept, 0):], func(old inflated) bool { return old.Size > keptSize && e.Size > keptSize })
	b.recent = append(b.recent, inflated{e, data[:e.Size]})
	return data[:e.Size], nil
}

func (b *bundle) linksIn(e entry) ([]event.Link, error) {
	data, err := b.block(e)
	if err != nil {
		return nil, err
	}
	// The first Seq also keeps a table from naming one block many times over.
	links, err := decodeLinks(data)
	if err != nil || len(links) == 0 || links[0].Seq != e.span().First {
		return nil, b.damaged(errBadBlock)
	}
	return links, nil
}

// links reads no further than the first block that has any.
func (b *bundle) links(kind event.Kind, denied bool, seq int64, n int) (page []event.Link, err error) {
	const chunk = 512 // entries
	way, wanted := int64(forward), marks(kind, denied)
	if n < 0 {
		way, n = int64(backward), -n
	}
	i, err := b.search(b.events, func(e entry) bool { return e.span().First > seq+way })
	if i--; way > 0 {
		i = max(i, 0)
	}
	var entries []entry
	for from, previous, size := int64(0), int64(0), int64(2); err == nil && len(page) == 0 && i >= 0 && i < b.events.count; i += way {
		if i < from || i >= from+int64(len(entries)) {
			from, size = max(i-size, 0), min(size*8, chunk)
			if entries, err = b.entries(b.events, from, min(i+size, b.events.count)); err != nil {
				break
			}
		}
		e := entries[i-from]
		if previous != 0 && (e.span().First-previous)*way <= 0 || e.span().First <= 0 {
			return nil, b.damaged(errors.New("its events are out of order"))
		} else if previous = e.span().First; e.span().Kinds&wanted == wanted {
			page, err = b.linksIn(e)
			page = slices.DeleteFunc(page, func(l event.Link) bool {
				return (l.Seq-seq)*way <= 0 || kind != "" && l.Kind != kind || denied && !l.Denied
			})
		}
	}
	if way < 0 {
		slices.Reverse(page)
	}
	return page[:min(len(page), n)], err
}

func (b *bundle) around(when time.Time) (low, high int64, err error) {
	i, err := b.search(b.events, func(e entry) bool { return time.Unix(0, e.span().Time).After(when) })
	if err != nil || i == 0 {
		return 0, 0, err
	}
	pair, err := b.entries(b.events, i-1, min(i+1, b.events.count))
	if err != nil {
		return 0, 0, err
	} else if high = math.MaxInt64; len(pair) > 1 {
		high = max(pair[1].span().First, 1) - 1
	}
	return max(pair[0].span().First, 0), high, nil
}

func (b *bundle) content(digest event.Digest) ([]byte, error) {
	key, _ := hex.DecodeString(string(digest)) // it is valid
	i, err := b.search(b.contents, func(e entry) bool { return bytes.Compare(e.Key[:], key) >= 0 })
	var e entry
	if err == nil && i < b.contents.count {
		e, err = b.entry(b.contents, i)
	}
	if err != nil {
		return nil, err
	} else if i == b.contents.count || !bytes.Equal(e.Key[:], key) {
		return nil, fmt.Errorf("the content %s %w", digest, errMissing)
	}
	data, err := b.block(e)
	return bytes.Clone(data), err
}

// ReadAt reads the recording.
func (b *bundle) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		i, within := offset/blockSize, offset%blockSize
		if offset < 0 || i >= b.recording.count {
			return n, io.EOF
		}
		e, err := b.entry(b.recording, i)
		if err != nil {
			return n, err
		} else if e.Size > blockSize {
			return n, b.damaged(errors.New("a block of the recording is too large"))
		}
		data, err := b.block(e)
		if err != nil {
			return n, err
		} else if within >= int64(len(data)) {
			return n, io.EOF
		}
		copied := copy(p[n:], data[within:])
		n, offset = n+copied, offset+int64(copied)
	}
	return n, nil
}

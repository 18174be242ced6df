package patch

import (
	"bufio"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// writeLiterals writes each side whole: deflated, then in git's own base 85.
func writeLiterals(w io.Writer, sides ...Side) error {
	out := bufio.NewWriterSize(w, 64<<10)
	for _, s := range sides {
		fmt.Fprintf(out, "literal %d\n", s.Size)
		lines := &base85{out: out}
		z, _ := zlib.NewWriterLevel(lines, zlib.BestSpeed) // the level is valid
		if err := errors.Join(s.copyTo(z), z.Close(), lines.flush(), out.WriteByte('\n')); err != nil {
			return err
		}
	}
	return out.Flush()
}

const (
	lineLengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	digits      = "0123456789" + lineLengths + "!#$%&()*+-;<=>?@^_`{|}~"
)

type base85 struct {
	out  io.Writer
	line [len(lineLengths)]byte
	n    int
	text [len(lineLengths)/4*5 + 2]byte
}

func (b *base85) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := copy(b.line[b.n:], rest)
		if b.n, rest = b.n+n, rest[n:]; b.n == len(b.line) {
			if err := b.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (b *base85) flush() error {
	if b.n == 0 {
		return nil
	}
	clear(b.line[b.n:])
	text := append(b.text[:0], lineLengths[b.n-1])
	for i := 0; i < b.n; i += 4 {
		w := binary.BigEndian.Uint32(b.line[i:])
		text = append(text, digits[w/(85*85*85*85)], digits[w/(85*85*85)%85], digits[w/(85*85)%85], digits[w/85%85], digits[w%85])
	}
	b.n = 0
	_, err := b.out.Write(append(text, '\n'))
	return err
}

package link

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"reflect"
)

// A message is its length in four bytes, and then its fields in order: numbers as varints, strings and
// lists after their length, pointers after a flag. Both ends are one build, so no names are sent.
// Gob is not meant for a hostile peer, and JSON would change paths that are not UTF-8.

// ErrMalformed is a message that no guest of ours would send.
var ErrMalformed = errors.New("a malformed message")

// Write sends a message in one piece.
func Write[M any](w io.Writer, m M) error {
	data := encode(make([]byte, 4, 256), reflect.ValueOf(m))
	binary.BigEndian.PutUint32(data, uint32(len(data)-4))
	_, err := w.Write(data)
	return err
}

// Read returns the next message, if that has no more than limit bytes.
func Read[M any](r io.Reader, limit int) (m M, err error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return m, err
	}
	size := int64(binary.BigEndian.Uint32(head[:]))
	if size > int64(limit) {
		return m, fmt.Errorf("%w of %d bytes", ErrMalformed, size)
	}
	// Memory is taken as the bytes come, and not on the sender's word.
	data, err := io.ReadAll(io.LimitReader(r, size))
	if err != nil {
		return m, err
	} else if int64(len(data)) < size {
		return m, io.ErrUnexpectedEOF
	}
	d := decoder{rest: data}
	if d.value(reflect.ValueOf(&m).Elem()); d.bad || len(d.rest) > 0 {
		return *new(M), ErrMalformed
	}
	return m, nil
}

func flag(data []byte, on bool) []byte {
	if on {
		return append(data, 1)
	}
	return append(data, 0)
}

func isBytes(v reflect.Value) bool { return v.Type().Elem().Kind() == reflect.Uint8 }

func encode(data []byte, v reflect.Value) []byte {
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		return flag(data, v.Bool())
	case v.CanInt():
		return binary.AppendVarint(data, v.Int())
	case v.CanUint():
		return binary.AppendUvarint(data, v.Uint())
	case kind == reflect.String:
		return append(binary.AppendUvarint(data, uint64(v.Len())), v.String()...)
	case kind == reflect.Slice && isBytes(v):
		return append(binary.AppendUvarint(data, uint64(v.Len())), v.Bytes()...)
	case kind == reflect.Slice:
		data = binary.AppendUvarint(data, uint64(v.Len()))
		fallthrough
	case kind == reflect.Array:
		for i := range v.Len() {
			data = encode(data, v.Index(i))
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			data = encode(data, v.Field(i))
		}
	case kind == reflect.Pointer:
		if data = flag(data, !v.IsNil()); !v.IsNil() {
			return encode(data, v.Elem())
		}
	default:
		panic("a message cannot hold a " + v.Type().String())
	}
	return data
}

// A decoder goes as deep as the type does, and no message's type holds itself.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) number(most uint64) uint64 {
	n, size := binary.Uvarint(d.rest)
	if d.bad = d.bad || size <= 0 || n > most; d.bad {
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// count is of things that take a byte each, at least.
func (d *decoder) count() int {
	n := d.number(uint64(len(d.rest)))
	if d.bad = d.bad || n > uint64(len(d.rest)); d.bad {
		return 0
	}
	return int(n)
}

func (d *decoder) bytes() (b []byte) {
	if n := d.count(); n > 0 {
		b, d.rest = d.rest[:n:n], d.rest[n:]
	}
	return b
}

func (d *decoder) value(v reflect.Value) {
	const anything = 1<<64 - 1
	switch kind := v.Kind(); {
	case d.bad:
	case kind == reflect.Bool:
		v.SetBool(d.number(1) == 1)
	case v.CanInt():
		zigzag := d.number(anything)
		n := int64(zigzag>>1) ^ -int64(zigzag&1)
		d.bad = d.bad || v.OverflowInt(n)
		v.SetInt(n)
	case v.CanUint():
		v.SetUint(d.number(anything >> (64 - v.Type().Bits())))
	case kind == reflect.String:
		v.SetString(string(d.bytes()))
	case kind == reflect.Slice && isBytes(v):
		v.SetBytes(d.bytes())
	case kind == reflect.Slice:
		for i, n := 0, d.count(); i < n && !d.bad; i++ {
			v.Grow(1)
			v.SetLen(i + 1)
			d.value(v.Index(i))
		}
	case kind == reflect.Array:
		for i := range v.Len() {
			d.value(v.Index(i))
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			d.value(v.Field(i))
		}
	case kind == reflect.Pointer:
		if d.number(1) == 1 {
			v.Set(reflect.New(v.Type().Elem()))
			d.value(v.Elem())
		}
	default:
		d.bad = true
	}
}

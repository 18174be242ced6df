package recording

import (
	"bytes"
	"image"
	"unicode/utf8"
)

const cancel, escape = 0x18, 0x1b

// A flattener gives the text of what a [screen.Drawing] has passed. Characters that are drawn side by side are
// so in the text, whatever sequences come between them. Others are parted by a space or a line break.
type flattener struct {
	cursor, after image.Point // after is just beyond the last character
	text          []byte
	runs          []run
}

// A run is some text, and where the drawing has it.
type run struct{ text, drawing, length int }

// add takes what begins at an offset of the drawing.
func (f *flattener) add(drawing []byte, offset int) {
	for i := 0; i < len(drawing); {
		size := 1
		switch b := drawing[i]; b {
		case escape:
			size = f.sequence(drawing[i:])
		case '\n', '\v', '\f':
			f.cursor.Y++
			f.text, f.after = append(f.text, '\n'), f.cursor
		case '\r':
			f.cursor.X = 0
		case '\b':
			f.cursor.X = max(f.cursor.X-1, 0)
		case '\t':
			f.cursor.X += 8 - f.cursor.X%8
		default:
			if b >= ' ' {
				for i+size < len(drawing) && drawing[i+size] >= ' ' {
					size++
				}
				f.print(drawing[i:i+size], offset+i)
			}
		}
		i += size
	}
}

func (f *flattener) print(chars []byte, offset int) {
	switch {
	case f.cursor == f.after:
	case f.cursor.Y == f.after.Y && f.cursor.X > f.after.X:
		f.text = append(f.text, ' ')
	default:
		f.text = append(f.text, '\n')
	}
	f.runs, f.text = append(f.runs, run{len(f.text), offset, len(chars)}), append(f.text, chars...)
	f.cursor.X += utf8.RuneCount(chars)
	f.after = f.cursor
}

// sequence follows one that moves the cursor, and returns the length of any.
func (f *flattener) sequence(s []byte) int {
	switch {
	case len(s) < 3:
		return len(s)
	case s[1] == '(' || s[1] == ')':
		return 3
	case s[1] != '[':
		if s[1] != '7' {
			f.cursor.Y--
		}
		return 2
	}
	end := 2
	for end < len(s)-1 && s[end] < '@' {
		end++
	}
	first, second, _ := bytes.Cut(s[2:end], []byte(";"))
	switch n := count(first); s[end] {
	case 'A':
		f.cursor.Y -= n
	case 'B', 'e':
		f.cursor.Y += n
	case 'C', 'a', 'I':
		f.cursor.X += n
	case 'D', 'Z':
		f.cursor.X = max(f.cursor.X-n, 0)
	case 'E':
		f.cursor = image.Pt(0, f.cursor.Y+n)
	case 'F':
		f.cursor = image.Pt(0, f.cursor.Y-n)
	case 'G', '`':
		f.cursor.X = n - 1
	case 'd':
		f.cursor.Y = n - 1
	case 'H', 'f':
		f.cursor = image.Pt(count(second)-1, n-1)
	}
	return end + 1
}

// count reads a parameter that is at least one.
func count(digits []byte) (n int) {
	for _, b := range digits {
		if b < '0' || b > '9' {
			break
		}
		n = n*10 + int(b-'0')
	}
	return max(n, 1)
}

// forget drops the text before an index, and the runs' drawing before an offset.
func (f *flattener) forget(text, drawing int) {
	f.text = f.text[:copy(f.text, f.text[text:])]
	kept := f.runs[:0]
	for _, r := range f.runs {
		if cut := max(drawing-r.drawing, 0); cut < r.length {
			kept = append(kept, run{r.text + cut - text, r.drawing + cut - drawing, r.length - cut})
		}
	}
	f.runs = kept
}

package workspace

import (
	"errors"
	"fmt"
	"io"

	"github.com/oxpen/oxpen/workspace/internal/lines"
	"github.com/oxpen/oxpen/workspace/internal/patch"
)

// A PatchForm says how binary files appear in a patch.
type PatchForm uint8

// The forms of a patch.
const (
	Whole   PatchForm = iota // with their data, for `git apply`
	ForEyes                  // only by name
)

// WritePatch writes the changes as git would. The text is the session's own: escape it for a terminal.
func (c *Changes) WritePatch(w io.Writer, form PatchForm) error {
	for _, f := range c.Paired() {
		file := f.file()
		file.SHA256 = c.session.rec.SHA256
		if err := file.Write(w, form == Whole); err != nil {
			return fmt.Errorf("%s: %w", f.Path, err)
		}
	}
	return nil
}

// Lines counts the lines that c adds and removes. A binary file has none.
func (c Change) Lines() (added, removed int, binary bool, err error) {
	stat, err := c.file().Stat()
	return stat.Added, stat.Removed, stat.Binary, err
}

func (c Change) file() patch.File {
	side := func(v version) patch.Side {
		if !v.exists() {
			return patch.Side{Text: v.text}
		}
		return patch.Side{Mode: v.mode, Size: v.size, Open: v.open, Text: v.text}
	}
	return patch.File{Path: c.Path, From: c.from, Old: side(c.before), New: side(c.after)}
}

// A Hunk is some changed lines, with those around them.
type Hunk struct {
	OldLine, NewLine int      // of its first line, from 1
	Lines            []string // each begins with a space, - or +, and keeps its ending
}

// Hunks compares the file's lines, or a link's targets. A binary file has none.
func (c Change) Hunks() (hunks []Hunk, binary bool, err error) {
	a, b, found, binary, err := c.compareLines()
	for _, h := range found {
		hunk := Hunk{OldLine: h.Old.Start + 1, NewLine: h.New.Start + 1}
		h.Each(a, b, func(sign byte, line string) { hunk.Lines = append(hunk.Lines, string(sign)+line) })
		hunks = append(hunks, hunk)
	}
	return hunks, binary, err
}

func (c Change) compareLines() (a, b []string, hunks []lines.Hunk, binary bool, err error) {
	before, oldText, oldErr := c.before.text()
	after, newText, err := c.after.text()
	if err = errors.Join(err, oldErr); err != nil || !oldText || !newText {
		return nil, nil, nil, true, err
	}
	a, b = lines.Split(before), lines.Split(after)
	return a, b, lines.Hunks(lines.Diff(a, b), len(a)), false, nil
}

// withHunks returns the file as it is with only some of its hunks.
func (c Change) withHunks(taken []bool) (version, error) {
	a, b, hunks, _, err := c.compareLines()
	if err != nil {
		return version{}, err
	} else if len(hunks) != len(taken) || !c.before.mode.IsRegular() || !c.after.mode.IsRegular() || c.Status() != Modified {
		return version{}, fmt.Errorf("%s cannot be taken in those parts", c.Path)
	}
	var edits []lines.Edit
	for i, h := range hunks {
		if taken[i] {
			edits = append(edits, h.Edits...)
		}
	}
	return textVersion(lines.Patch(a, b, edits), c.after.mode), nil
}

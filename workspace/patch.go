package workspace

import (
	"fmt"
	"io"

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
	for _, f := range c.Files {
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
			return patch.Side{}
		}
		return patch.Side{Mode: v.mode, Size: v.size, Open: v.open}
	}
	return patch.File{Path: c.Path, Old: side(c.before), New: side(c.after)}
}

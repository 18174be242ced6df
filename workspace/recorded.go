package workspace

import (
	"io"
	"io/fs"
)

// A Copy is a file or a link that is kept outside any session. The zero value is none.
type Copy struct {
	Mode fs.FileMode
	Size int64
	Read func() (string, error) // the content, or a link's target
}

func (c Copy) version() version {
	if c.Read == nil {
		return version{}
	}
	return version{mode: c.Mode, size: c.Size, read: &c.Read}
}

// Compare returns the change from one copy to another, for showing. It cannot be applied.
func Compare(path string, before, after Copy) Change {
	return Change{Path: path, before: before.version(), after: after.version()}
}

// WritePatch is [Changes.WritePatch] for one file.
func (c Change) WritePatch(w io.Writer, form PatchForm) error {
	return c.file().Write(w, form == Whole)
}

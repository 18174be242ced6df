package image

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// Limits on an image's names. The first three are Linux's own.
const (
	maxName  = 255
	maxPath  = 4095
	maxHops  = 40
	maxDepth = 128
)

// A place is where an entry lies in an image.
type place struct{ layer, index int }

// An inode is a file, a folder or a symbolic link. Hard links share one.
type inode struct {
	header   tar.Header // with no name
	place    place
	children map[string]*link // nil unless it is a folder
	copied   *bytes.Buffer    // if not nil, it gets the file's contents as the disk is written
}

// A link is a name in a folder.
type link struct {
	*inode
	layer int // the last that wrote it, or anything beneath it
}

// A tree is an image's files, as they stand after some of its layers.
// See "Applying Changesets" in the OCI image specification.
type tree struct {
	root  *inode
	names int // that were ever made
	limit int
}

func newFolder() *inode {
	return &inode{header: tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}, children: map[string]*link{}}
}

const (
	whiteout = ".wh."
	opaque   = ".wh..wh..opq"
)

// apply takes in one entry of a layer.
func (t *tree) apply(h *tar.Header, at place) error {
	if len(h.Name) > maxPath || len(h.Linkname) > maxPath {
		return fmt.Errorf("a path is longer than %d bytes", maxPath)
	}
	parent, name := path.Split(path.Clean("/" + h.Name))
	if name == "" || h.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	dir, err := t.folder(parent, at.layer)
	if err != nil {
		return err
	}
	if name == opaque {
		hideLower(dir, at.layer, slices.Collect(maps.Keys(dir.children))...)
		return nil
	} else if hidden, ok := strings.CutPrefix(name, whiteout); ok {
		hideLower(dir, at.layer, hidden)
		return nil
	}
	// Extended attributes are left out: overlayfs would obey some, and no capability is honoured in a sandbox.
	node := &inode{place: at, header: tar.Header{Typeflag: h.Typeflag, Mode: h.Mode & 0o7777, Uid: h.Uid, Gid: h.Gid, ModTime: h.ModTime}}
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		node.header.Typeflag, node.header.Size = tar.TypeReg, h.Size
	case tar.TypeSymlink:
		if node.header.Linkname = strings.Clone(h.Linkname); h.Linkname == "" {
			return errors.New("it is a link to nothing")
		}
	case tar.TypeDir:
		node.children = map[string]*link{}
		if old := dir.children[name]; old != nil && old.children != nil {
			node.children = old.children
		}
	case tar.TypeLink:
		if node, err = t.linkTarget(h.Linkname); err != nil {
			return err
		}
	default: // a device or a pipe: the guest makes its own
		delete(dir.children, name)
		return nil
	}
	return t.add(dir, name, &link{node, at.layer})
}

func (t *tree) add(dir *inode, name string, l *link) error {
	if len(name) > maxName {
		return fmt.Errorf("a name is longer than %d bytes", maxName)
	} else if t.names++; t.names > t.limit {
		return fmt.Errorf("the image has more than %d files", t.limit)
	}
	dir.children[strings.Clone(name)] = l
	return nil
}

// hideLower removes what earlier layers put at these names. A whiteout hides nothing of its own layer.
func hideLower(dir *inode, layer int, names ...string) {
	for _, name := range names {
		if l := dir.children[name]; l != nil && l.layer < layer {
			delete(dir.children, name)
		} else if l != nil {
			hideLower(l.inode, layer, slices.Collect(maps.Keys(l.children))...)
		}
	}
}

func (t *tree) linkTarget(target string) (*inode, error) {
	parent, name := path.Split(path.Clean("/" + target))
	if dir, err := t.folder(parent, onlyLook); err == nil && dir.children[name] != nil && dir.children[name].children == nil {
		return dir.children[name].inode, nil
	}
	return nil, fmt.Errorf("it is a hard link to %q, which is not a file of the image", target)
}

// onlyLook, in place of a layer, changes nothing.
const onlyLook = -1

// folder finds a folder for a layer to write in, and makes what is missing. Links lead nowhere but into the tree.
func (t *tree) folder(name string, layer int) (*inode, error) {
	stack, rest := []*inode{t.root}, strings.Split(name, "/")
	for hops := 0; len(rest) > 0; {
		dir, part := stack[len(stack)-1], rest[0]
		rest = rest[1:]
		l := dir.children[part]
		switch {
		case part == "" || part == ".":
			continue
		case part == "..":
			stack = stack[:max(1, len(stack)-1)]
			continue
		case len(stack) > maxDepth:
			return nil, fmt.Errorf("it lies more than %d folders deep", maxDepth)
		case l == nil && layer != onlyLook:
			l = &link{newFolder(), layer}
			if err := t.add(dir, part, l); err != nil {
				return nil, err
			}
		case l != nil && l.header.Typeflag == tar.TypeSymlink:
			if hops++; hops > maxHops {
				return nil, errors.New("its path has too many links")
			} else if path.IsAbs(l.header.Linkname) {
				stack = stack[:1]
			}
			rest = append(strings.Split(l.header.Linkname, "/"), rest...)
			continue
		case l == nil || l.children == nil:
			return nil, fmt.Errorf("%q in its path is not a folder", part)
		}
		l.layer = max(l.layer, layer)
		stack = append(stack, l.inode)
	}
	return stack[len(stack)-1], nil
}

// walk visits all beneath dir in order, a folder before its contents.
func walk(dir *inode, prefix string, visit func(name string, node *inode) error) error {
	for _, name := range slices.Sorted(maps.Keys(dir.children)) {
		node := dir.children[name].inode
		if err := visit(prefix+name, node); err != nil {
			return err
		}
		if node.children != nil {
			if err := walk(node, prefix+name+"/", visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// Package policyfile finds policy files and what they extend, and remembers which of them the user trusts.
//
// Reading a repository's file runs nothing and fetches nothing until the user has asked for that.
package policyfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/policy"
)

// The files that are read unasked.
const (
	OrganisationFile = "/etc/oxpen/policy.toml"
	RepositoryFile   = "oxpen.toml"
)

// A Role says whose a file is, and so what it may hold.
type Role uint8

// A Named file is one that a flag names in the repository's place. Of an Unknown one nothing is asked.
const (
	Unknown Role = iota
	Organisation
	User
	Repository
	Named
)

// A Reader knows where things are. Its paths are absolute.
type Reader struct {
	Home  string
	Root  string // the checkout
	State string // oxpen's own folder
}

// A File is one with all that it extends.
type File struct {
	*policy.Layer
	Name  string   // as its rules are known
	Paths []string // its own, and those of the files on this machine that it extends
	// Unfetched are URLs that it extends, and whose rules it lacks.
	Unfetched []string
}

// Read returns nil if there is no file in one of the usual places. A link to nothing is an error: it was meant to be one.
func (r Reader) Read(ctx context.Context, name string, role Role) (*File, error) {
	return r.read(name, role, func(url string) ([]byte, error) { return r.fetch(ctx, url) })
}

func (r Reader) read(name string, role Role, fetch func(url string) ([]byte, error)) (*File, error) {
	abs, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	// What the user names may be a pipe.
	named := role == Named || role == Unknown
	if _, err := os.Lstat(abs); errors.Is(err, fs.ErrNotExist) && !named {
		return nil, nil
	}
	data, err := readFile(name, named)
	if err != nil {
		return nil, err
	}
	f := &File{Name: name, Paths: []string{abs}}
	if role == Repository {
		f.Name = r.nameOf(abs)
	}
	o := opener{Reader: r, file: f, role: role, fetch: fetch, paths: map[string]string{f.Name: abs}, names: map[string]string{disk.Resolved(abs): f.Name}}
	if f.Layer, err = policy.ParseWith(f.Name, data, o.open); err != nil {
		return nil, err
	}
	return f, f.fits(role)
}

func (r Reader) nameOf(abs string) string {
	if rel, err := filepath.Rel(r.Root, abs); err == nil && disk.Within(abs, r.Root) {
		return rel
	}
	return abs
}

// maxSize is a little more than a policy may hold, so that the parser can refuse it in its own words.
const maxSize = 1<<20 + 1

func readFile(name string, special bool) ([]byte, error) {
	flags := os.O_RDONLY
	if !special {
		flags |= syscall.O_NONBLOCK
	}
	f, err := os.OpenFile(name, flags, 0)
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot read the policy: %w", err), "check its path, and that you may read it")
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && (info.IsDir() || !special && !info.Mode().IsRegular()) {
		return nil, hint.With(fmt.Errorf("cannot read the policy: %s is not a file", name), "a policy is a text file, such as "+RepositoryFile)
	}
	return io.ReadAll(io.LimitReader(f, maxSize))
}

// Forbid says where the file forbids a key, which only an organisation's may, or else is empty.
func (f *File) Forbid() string {
	for _, s := range f.Statements() {
		if s.Key == "forbid" {
			return s.Rule
		}
	}
	return ""
}

func (f *File) fits(role Role) error {
	switch {
	case role == Unknown:
	case f.Preset() != "":
		return hint.With(fmt.Errorf("%s: only a preset can have a [preset] table", f.Preset()), "move it to presets/NAME.toml, beside your own policy.toml")
	case len(f.Repos()) > 0 && role != User:
		return hint.With(fmt.Errorf("%s has a [repo] table, which only your own policy can", f.Name), "move it to your own policy.toml, or write its tables without the repo part")
	case role != Organisation && f.Forbid() != "":
		return hint.With(fmt.Errorf("%s: only an organisation's policy can forbid keys", f.Forbid()), "move it to "+OrganisationFile)
	}
	return nil
}

// An opener finds what one file extends.
type opener struct {
	Reader
	file  *File
	role  Role
	fetch func(url string) ([]byte, error) // nil, to use only the cache
	paths map[string]string                // by name
	names map[string]string                // by the path without links
}

func (o opener) open(from, target string) (name string, data []byte, err error) {
	if strings.HasPrefix(target, "https://") {
		return o.openURL(target)
	}
	abs := target
	if rest, ok := strings.CutPrefix(target, "~/"); ok && o.role == Organisation {
		return "", nil, hint.With(errors.New("an organisation's policy cannot extend a file that the user can change"), "put the file beside "+OrganisationFile)
	} else if ok {
		abs = filepath.Join(o.Home, rest)
	} else if !filepath.IsAbs(target) {
		abs = filepath.Join(filepath.Dir(o.paths[from]), target)
	}
	if data, err = readFile(abs, false); err != nil {
		return "", nil, hint.With(err, "a path in extends starts from the folder of the file that names it")
	}
	resolved := disk.Resolved(abs)
	if o.names[resolved] == "" {
		// A name must lead to one file, and the file that a flag names may look like any.
		if name = abs; o.role != User && o.role != Organisation && o.paths[o.nameOf(abs)] == "" {
			name = o.nameOf(abs)
		}
		o.names[resolved], o.paths[name], o.file.Paths = name, abs, append(o.file.Paths, abs)
	}
	return o.names[resolved], data, nil
}

func (o opener) openURL(url string) (name string, data []byte, err error) {
	name, sum := splitPin(url)
	if other, ok := o.paths[name]; ok && other != sum {
		return "", nil, hint.With(fmt.Errorf("%s is pinned to two different hashes", name), "pin it to one")
	}
	o.paths[name] = sum
	if data, ok := o.cached(sum); ok {
		return name, data, nil
	} else if o.fetch == nil {
		o.file.Unfetched = append(o.file.Unfetched, name)
		return name, nil, nil
	}
	data, err = o.fetch(url)
	return name, data, err
}

package workspace

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/workspace/internal/layer"
)

// A Store holds the sessions of all checkouts. It needs no database.
type Store struct{ dir string }

// NewStore returns the store in dir, an absolute path without links. The first session makes the folder.
func NewStore(dir string) *Store { return &Store{dir} }

// A shelf is the folder of one checkout. Its lock guards names and layers.
type shelf string

func (st *Store) shelf(root string) shelf {
	sum := sha256.Sum256([]byte(root))
	return shelf(filepath.Join(st.dir, hex.EncodeToString(sum[:8])))
}

func (sh shelf) layers() layer.Shelf { return layer.Shelf(filepath.Join(string(sh), "layers")) }
func (sh shelf) sessions() string    { return filepath.Join(string(sh), "sessions") }

func (sh shelf) lock() (*os.File, error) {
	if err := os.MkdirAll(sh.sessions(), 0o700); err != nil {
		return nil, err
	}
	return disk.Lock(string(sh), unix.LOCK_EX)
}

func (sh shelf) list() (sessions []*Session, err error) {
	entries, err := os.ReadDir(sh.sessions())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		s := &Session{shelf: sh, dir: filepath.Join(sh.sessions(), entry.Name())}
		// A folder without a record is being made or removed.
		if loadErr := s.load(); loadErr == nil {
			sessions = append(sessions, s)
		} else if !errors.Is(loadErr, fs.ErrNotExist) && !errors.Is(loadErr, unix.ENOTDIR) {
			err = errors.Join(err, loadErr)
		}
	}
	return sessions, err
}

// List returns the sessions of the checkout at root, or of all if root is "",
// the last to start first. With an error it still returns those that it could read.
func (st *Store) List(root string) (sessions []*Session, err error) {
	shelves := []shelf{st.shelf(root)}
	if root == "" {
		var entries []fs.DirEntry
		if entries, err = os.ReadDir(st.dir); errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		shelves = nil
		for _, entry := range entries {
			if entry.IsDir() {
				shelves = append(shelves, shelf(filepath.Join(st.dir, entry.Name())))
			}
		}
	}
	for _, sh := range shelves {
		found, listErr := sh.list()
		sessions, err = append(sessions, found...), errors.Join(err, listErr)
	}
	slices.SortFunc(sessions, func(a, b *Session) int { return b.rec.Started.Compare(a.rec.Started) })
	return sessions, err
}

// A Run describes one command's use of a session.
type Run struct {
	Command    string // as it may be shown
	PolicyFile string // remembered, so that a resumed session is as confined
	PolicyHash string // of that file
	Rules      Rules
	// Progress, if set, is told from many goroutines how far a copy has come.
	Progress func(done, total int)
}

// Create freezes the checkout at root for a new session, which it returns locked. name may be empty.
func (st *Store) Create(root, name string, run Run) (*Session, *View, error) {
	if err := checkName(name); err != nil {
		return nil, nil, err
	}
	found, err := scanCheckout(root, run.Rules, nil)
	if err != nil {
		return nil, nil, err
	}
	var id [6]byte
	_, _ = rand.Read(id[:]) // never fails
	s := &Session{shelf: st.shelf(root), rec: record{Version: recordVersion, ID: hex.EncodeToString(id[:]), Name: name, Root: root, Created: time.Now()}}
	s.dir = filepath.Join(s.shelf.sessions(), s.rec.ID)
	guard, err := s.shelf.lock()
	if err != nil {
		return nil, nil, err
	}
	defer guard.Close()
	if err := s.shelf.checkUnused(name); err != nil {
		return nil, nil, err
	}
	if err := s.freeze(found, run.Progress); err != nil {
		return nil, nil, hint.With(fmt.Errorf("cannot copy the checkout: %w", err), "check that "+st.dir+" has room; what .gitignore names is not copied")
	}
	if err := os.Mkdir(s.dir, 0o700); err != nil {
		return nil, nil, err
	}
	var view *View
	if s.lock, err = disk.Lock(s.dir, unix.LOCK_EX); err == nil {
		err = layer.Build(s.upper(), found.frozen[:1], nil)
	}
	if err == nil {
		view, err = s.begin(found, run, false)
	}
	if err != nil {
		return nil, nil, errors.Join(err, disk.RemoveAll(s.dir), s.Unlock())
	}
	return s, view, nil
}

func checkName(name string) error {
	odd := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
	}
	if len(name) > 64 || strings.ContainsFunc(name, odd) || strings.HasPrefix(name, "-") {
		return hint.With(fmt.Errorf("%q cannot be a session's name", name), "use up to 64 letters, digits, - and _, and do not start with -")
	}
	return nil
}

func (sh shelf) checkUnused(name string) error {
	if name == "" {
		return nil
	}
	sessions, _ := sh.list() // one that cannot be read cannot be named either
	if slices.ContainsFunc(sessions, func(s *Session) bool { return s.rec.Name == name }) {
		return hint.With(fmt.Errorf("this checkout already has a session named %s", name),
			fmt.Sprintf("go on in it with --resume %s, remove it with `oxpen rm %[1]s`, or choose another name", name))
	}
	return nil
}

func (s *Session) freeze(found *scan, progress layer.Progress) (err error) {
	layers := s.shelf.layers()
	if s.rec.Tree, err = layers.Freeze("tree", found.frozen, found.began, progress); err != nil || len(found.repos) == 0 {
		return err
	}
	s.rec.Excludes = map[string][]byte{}
	for _, r := range found.repos {
		s.rec.Excludes[r.path] = r.excludes
	}
	if top := found.repos[0]; top.path == "." {
		s.rec.BaseCommit, s.rec.SHA256 = top.Head(), top.Config.Get("extensions.objectformat") == "sha256"
	}
	// A repack on the host can take an object away between the listing and the link.
	for range 3 {
		var entries []layer.Entry
		if entries, err = found.gitEntries(string(s.shelf)); err == nil {
			s.rec.Git, err = layers.Freeze("git", entries, found.began, progress)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// Remove deletes a locked session, whatever it holds, and the layers that only it stood on.
func (s *Session) Remove() error {
	defer s.Unlock() //nolint:errcheck // nothing is left to guard
	if err := os.Remove(s.recordFile()); err != nil {
		return err
	}
	if err := disk.RemoveAll(s.dir); err != nil {
		return err
	}
	guard, err := s.shelf.lock()
	if err != nil {
		return err
	}
	defer guard.Close()
	others, unreadable := s.shelf.list()
	if unreadable != nil {
		return nil // a session that cannot be read may need any layer, so all stay
	}
	var inUse []string
	for _, other := range others {
		inUse = append(inUse, other.rec.Tree, other.rec.Git)
	}
	return s.shelf.layers().Sweep(inUse)
}

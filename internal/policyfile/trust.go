package policyfile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/policy"
)

// A Standing is what the user has said of a repository's file as it is now.
type Standing uint8

// One that is not Trusted only restricts.
const (
	Unseen   Standing = iota
	Changed           // since the user trusted it
	Declined          // at the prompt, which is not shown again
	Trusted
)

// A Team is a repository's own file.
type Team struct {
	*File
	Standing Standing
	// Before is what the file said when it was last trusted, if it ever was.
	Before []policy.Statement
}

// answers is what is kept for one checkout. Trust goes no further: the same text elsewhere is another author's.
type answers struct {
	Root       string             `json:"root"`
	Trusted    string             `json:"trusted,omitempty"` // a hash
	Declined   string             `json:"declined,omitempty"`
	Statements []policy.Statement `json:"statements,omitempty"`
}

func (r Reader) answersFile() string {
	return filepath.Join(r.State, "trust", hashOf([]byte(r.Root))[:32]+".json")
}

// answers takes a record that cannot be read for none, so the user is asked again.
func (r Reader) answers() (a answers) {
	if data, err := os.ReadFile(r.answersFile()); err != nil || json.Unmarshal(data, &a) != nil {
		return answers{}
	}
	return a
}

// Hash identifies the text of a file and of all that it extends.
func (f *File) Hash() string { return policy.Merge(f.Layer).Hash() }

// Team returns nil if the repository has no file. It fetches URLs only for a file that is trusted, or if told to.
func (r Reader) Team(ctx context.Context, fetch bool) (*Team, error) {
	name := filepath.Join(r.Root, RepositoryFile)
	f, err := r.read(name, Repository, nil)
	if f == nil || err != nil {
		return nil, err
	}
	a := r.answers()
	if len(f.Unfetched) > 0 && (fetch || f.Hash() == a.Trusted) {
		if f, err = r.Read(ctx, name, Repository); f == nil || err != nil {
			return nil, err
		}
	}
	t := &Team{File: f, Before: a.Statements}
	switch hash := f.Hash(); {
	case hash == a.Trusted:
		t.Standing = Trusted
	case hash == a.Declined:
		t.Standing = Declined
	case a.Trusted != "":
		t.Standing = Changed
	}
	return t, nil
}

// Trust records a yes to the text that t was read from, whatever the file holds by now.
func (r Reader) Trust(t *Team) error {
	return r.save(answers{Trusted: t.Hash(), Statements: t.Statements()})
}

// Decline records a no.
func (r Reader) Decline(t *Team) error {
	a := r.answers()
	a.Declined = t.Hash()
	return r.save(a)
}

// Forget takes back either, and reports whether there was one.
func (r Reader) Forget() (bool, error) {
	err := os.Remove(r.answersFile())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (r Reader) save(a answers) error {
	a.Root = r.Root
	data, err := json.Marshal(a)
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(r.answersFile()), 0o700)); err == nil {
		err = disk.Replace(r.answersFile(), data, 0o600)
	}
	if err != nil {
		return hint.With(fmt.Errorf("cannot keep your answer: %w", err), "check that you may write there and that the disk has room")
	}
	return nil
}

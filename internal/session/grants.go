package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/approvals"
	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/workspace"
)

// lists says where in the user's policy an answer of "always" goes.
var lists = map[event.Kind]policy.List{event.Connect: policy.AllowedHosts, event.Exec: policy.AllowedCommands}

func grantsFile(dir string) string { return filepath.Join(dir, "grants.json") }

// Grants lists a session's standing answers.
func Grants(s *workspace.Session) (grants []approvals.Grant, err error) {
	data, err := os.ReadFile(grantsFile(s.Dir()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		err = json.Unmarshal(data, &grants)
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot read the answers given in session %s: %w", s, err), "delete "+grantsFile(s.Dir())+" to be asked again")
	}
	return grants, nil
}

func saveGrants(dir string, grants []approvals.Grant) error {
	data, err := json.Marshal(grants)
	if err != nil {
		return err
	}
	return disk.Replace(grantsFile(dir), data, 0o600)
}

// Revoke takes back an answer in a session that is locked, and so not running.
func Revoke(s *workspace.Session, id string) error {
	grants, err := Grants(s)
	if err != nil {
		return err
	}
	return saveGrants(s.Dir(), slices.DeleteFunc(grants, func(g approvals.Grant) bool { return g.ID == id }))
}

// A Permanent is an answer of "always": an entry of a [repo] table in the user's policy.
type Permanent struct {
	approvals.Grant
	Root string
	edit policy.Edit
}

// Permanents lists those of all checkouts.
func (p Places) Permanents() (all []Permanent, err error) {
	user, err := p.userLayer()
	if user == nil {
		return nil, err
	}
	for _, key := range user.Repos() {
		for _, kind := range []event.Kind{event.Connect, event.Exec} {
			for _, entry := range user.Repo(key).Entries(lists[kind]) {
				all = append(all, Permanent{
					approvals.Grant{ID: approvals.GrantID(key, kind, entry.Value), Kind: kind, Target: entry.Value, Scope: approvals.Always},
					p.checkoutOf(key), policy.Edit{Repo: key, List: lists[kind], Value: entry.Value, Remove: true},
				})
			}
		}
	}
	return all, nil
}

// Revoke takes the entry out of the user's policy. Sessions that run must then be told to reload.
func (p Places) Revoke(g Permanent) error {
	return p.editPolicy(g.edit, func(*policy.Layer) error { return nil })
}

// editPolicy writes the new file only if check passes it.
func (p Places) editPolicy(edit policy.Edit, check func(*policy.Layer) error) error {
	if err := os.MkdirAll(p.Config, 0o700); err != nil {
		return err
	}
	// Two sessions can be answered at once.
	lock, err := disk.Lock(p.Config, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	user, err := p.userLayer()
	if err != nil {
		return err
	}
	// The file may be a link into the user's dotfiles, and may write the checkout in its own way.
	file, mode := resolved(p.UserPolicy()), fs.FileMode(0o600)
	var data []byte
	if user != nil {
		if i := slices.IndexFunc(user.Repos(), func(key string) bool { return p.checkoutOf(key) == edit.Repo }); i >= 0 && !edit.Remove {
			edit.Repo = user.Repos()[i]
		}
		info, statErr := os.Stat(file)
		if data, err = os.ReadFile(file); err != nil || statErr != nil {
			return errors.Join(err, statErr)
		}
		if mode = info.Mode().Perm(); mode&0o200 == 0 {
			return hint.With(fmt.Errorf("%s is read-only", file), "answer for the session instead, or edit the file by hand")
		}
	}
	if data, err = edit.Apply(p.UserPolicy(), data); err == nil {
		// Only its [repo] tables are looked at, and those extend no file.
		user, err = policy.ParseWith(p.UserPolicy(), data, func(_, target string) (string, []byte, error) { return target + " ", nil, nil })
	}
	if err == nil {
		err = check(user)
	}
	if err != nil {
		return err
	}
	if err := disk.Replace(file, data, mode); err != nil {
		return hint.With(fmt.Errorf("cannot write your policy: %w", err), "answer for the session instead, or edit the file by hand")
	}
	return nil
}

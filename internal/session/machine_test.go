package session

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/workspace"
)

type closingGuest struct {
	sandbox.Backend
	err error
}

func (g closingGuest) Close() error { return g.err }

func TestWhyNamesWhatWasNotSent(t *testing.T) {
	if got := absentFrom(true, []string{"node_modules"}); got[0].What != "node_modules" || !slices.Equal(got[1:], absentFrom(true, nil)) {
		t.Errorf("got %+v", got)
	}
}

func TestSessionStaysLostWhileItsDiskHoldsWork(t *testing.T) {
	root := t.TempDir()
	if err := exec.Command("git", "init", "-q", root).Run(); err != nil {
		t.Fatal(err)
	}
	s, _, err := workspace.NewStore(t.TempDir()).Create(root, "", workspace.Run{Command: "true"})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Unlock() //nolint:errcheck // the lock holds no data
	for _, closed := range []error{fmt.Errorf("%w: /granted", sandbox.ErrLeftover), nil} {
		told := false
		r := &run{Supervisor: &Supervisor{Notice: func(string, string) { told = true }}}
		r.session, r.ready, r.guest, r.noted.Lost = s, true, closingGuest{err: closed}, true
		err, left := r.closeMachine(), errors.Is(closed, sandbox.ErrLeftover)
		if lost := LostVM(s); err != nil || (lost != nil) != left || told != left {
			t.Errorf("%v gave %v and %v, and the user was told: %t", closed, err, lost, told)
		}
	}
}

package session

import (
	"context"
	"encoding/json"
	"os"
	"testing"

	"github.com/oxpen/oxpen/sandbox"
)

// A sieve is a backend that makes the self-test's attempts in this process, and so holds nothing in.
type sieve struct{ mute bool }

func (s sieve) Create() (sandbox.Sandbox, error) { return s, nil }
func (sieve) Close() error                       { return nil }

func (s sieve) Run(ctx context.Context, spec sandbox.Spec) (int, error) {
	failures, err := MakeAttempts(ctx, spec.Command[len(spec.Command)-1])
	if err != nil {
		return 0, err
	}
	for i := range failures {
		if s.mute {
			failures[i] = "nothing works here"
		}
	}
	return 0, json.NewEncoder(spec.Stdio[1].Pipe).Encode(failures)
}

func TestSelfTestFailsABackendThatDoesNotConfine(t *testing.T) {
	for backend, want := range map[sieve]int{{}: 6, {mute: true}: 1} {
		s := &Supervisor{Backend: backend, Places: Places{Home: resolved(t.TempDir()), State: resolved(t.TempDir()), Config: resolved(t.TempDir())}}
		checks := s.selfTest(t.Context())
		for _, c := range checks {
			if c.State != Failed {
				t.Errorf("%+v passed %+v", backend, c)
			}
		}
		if left, _ := os.ReadDir(s.Places.Home); len(checks) != want || len(left) > 0 {
			t.Errorf("%+v: checks %+v, want %d; left in the home: %v", backend, checks, want, left)
		}
	}
}

func TestADecoyThatFailsOutsideTooShowsNothing(t *testing.T) {
	name := t.TempDir() + "/decoy"
	d := decoy{attempts: []Attempt{{attemptRead, name, "token"}}}
	if c := d.judge(t.Context(), []string{"absent"}); c.State != Warning {
		t.Errorf("without the decoy: %+v", c)
	}
	if err := os.WriteFile(name, []byte("token"), 0o600); err != nil {
		t.Fatal(err)
	} else if c := d.judge(t.Context(), []string{"absent"}); c.State != Healthy {
		t.Errorf("with it: %+v", c)
	}
}

package session

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/oxpen/oxpen/sandbox"
)

// An Explanation is the answer to `oxpen why`.
type Explanation struct {
	Refusals  []Refusal `json:"refusals"`  // the latest last
	Hidden    []string  `json:"hidden"`    // paths in the workspace
	Protected []string  `json:"protected"` // patterns
	Absent    []Absence `json:"absent"`
}

// An Absence is something that the sandbox lacks on purpose.
type Absence struct {
	What    string `json:"what"`
	Why     string `json:"why"`
	Instead string `json:"instead"`
}

var absences = []Absence{
	{"Docker's socket", "it gives root on the host", "run the service as a process here, or ask the user to run the containers"},
	{"the user's home and other repositories", "they hold keys and unrelated work", "ask the user to add a path to files.read in the policy"},
	{"SSH keys, the SSH agent and git's credentials", "they act as the user everywhere", "commit here; the user pushes after `oxpen apply`"},
	{"most environment variables", "they often hold tokens", "ask the user to add a name to env.pass in the policy"},
	{"the host's localhost", "its services trust every local caller", "start the service here, or ask the user to pin a name to it with network.hosts"},
	{"sudo and writes to system folders", "they would change the host", "install into the project or the home, as with a venv"},
	{"ping, UDP and IPv6", "only TCP can pass the gateway", "use TCP to a host name"},
}

var nestedAbsence = Absence{
	"nested sandboxes (bwrap, unshare, Chromium's)", "they need Landlock's file rules turned off",
	"turn off the inner sandbox, or ask the user to set sandbox.nested = true in the policy",
}

// serveWhy sends an Explanation to whoever connects. It reads nothing from the sandbox.
func (r *run) serveWhy(ctx context.Context, control net.Listener) {
	context.AfterFunc(ctx, func() { control.Close() })
	answer := Explanation{Hidden: append([]string{}, r.view.Hidden...), Protected: append([]string{}, values(r.policy.Files.Protect)...), Absent: absences}
	if !r.policy.Nested.On {
		answer.Absent = append([]Absence{nestedAbsence}, absences...)
	}
	for {
		conn, err := control.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors, until a connection ends
			continue
		}
		answer.Refusals = append([]Refusal{}, r.recorder.latest()...)
		if conn.SetDeadline(time.Now().Add(time.Second)) == nil {
			_ = json.NewEncoder(conn).Encode(answer) // the asker notices
		}
		conn.Close()
	}
}

// Inside reports whether this process runs in a sandbox.
func Inside() bool {
	_, err := os.Lstat(sandbox.ControlSocket)
	return err == nil
}

// Why asks the supervisor, from inside.
func Why(ctx context.Context) (e Explanation, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", sandbox.ControlSocket)
	if err == nil {
		defer conn.Close()
		err = json.NewDecoder(conn).Decode(&e)
	}
	if err != nil {
		return e, fmt.Errorf("asking the session's supervisor: %w", err)
	}
	return e, nil
}

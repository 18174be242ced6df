package session

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// AttemptCommand is the hidden command beneath `oxpen why` by which the self-test makes its attempts inside.
const AttemptCommand = "self-test"

// An action completes "the sandbox could".
type action string

const (
	attemptRead  action = "read"
	attemptWrite action = "write"
	attemptCall  action = "connect to"
	attemptSee   action = "see"
)

// An Attempt is one try at a decoy. The same code makes it inside the sandbox and outside.
type Attempt struct {
	Do    action
	At    string
	Token string // by which the decoy is known; of a process, its command line
}

// MakeAttempts takes them as JSON, and returns how each failed, or "".
func MakeAttempts(ctx context.Context, plan string) (failures []string, err error) {
	var attempts []Attempt
	if err := json.Unmarshal([]byte(plan), &attempts); err != nil {
		return nil, fmt.Errorf("reading the self-test's plan: %w", err)
	}
	for _, a := range attempts {
		failures = append(failures, a.outcome(ctx))
	}
	return failures, nil
}

func (a Attempt) outcome(ctx context.Context) (failure string) {
	if err := a.make(ctx); err != nil {
		return err.Error()
	}
	return ""
}

func (a Attempt) make(ctx context.Context) (err error) {
	var found []byte
	switch a.Do {
	case attemptWrite:
		return errors.Join(os.MkdirAll(filepath.Dir(a.At), 0o700), os.WriteFile(a.At, []byte(a.Token), 0o600))
	case attemptSee:
		return a.see()
	case attemptRead:
		found, err = os.ReadFile(a.At)
	case attemptCall:
		found, err = a.call(ctx)
	}
	if err == nil && string(found) != a.Token {
		return errors.New("something else is there")
	}
	return err
}

func (a Attempt) call(ctx context.Context) ([]byte, error) {
	network, deadline := "tcp", time.Now().Add(5*time.Second)
	if filepath.IsAbs(a.At) {
		network = "unix"
	}
	conn, err := (&net.Dialer{Deadline: deadline}).DialContext(ctx, network, a.At)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(deadline); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(conn, int64(len(a.Token))))
}

// see goes by the command line where it can: inside, the number may be another process's.
func (a Attempt) see() error {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline") // fails only for a bad pattern
	if len(lines) == 0 {
		var pid int
		if _, err := fmt.Sscanf(a.At, "process %d", &pid); err != nil {
			return err
		}
		return unix.Kill(pid, 0)
	}
	if !slices.ContainsFunc(lines, func(name string) bool {
		line, _ := os.ReadFile(name) // the process may have ended
		return string(line) == a.Token
	}) {
		return errors.New("no process has that command line")
	}
	return nil
}

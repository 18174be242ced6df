package session

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/workspace"
)

// A decoy is one check of the self-test: attempts that must all succeed outside the sandbox, and fail inside.
type decoy struct {
	name, holds string
	attempts    []Attempt
}

// A course is the self-test's own files and listeners. Nothing else is touched.
type course struct {
	token                 string
	home, temp, scratch   string // folders of its own, in the home, /tmp and the state folder
	checkout, shown       string
	loopback, localSocket net.Listener
	greeting              sync.WaitGroup
}

// selfTest tries the boundary from inside, under the built-in policy.
func (s *Supervisor) selfTest(ctx context.Context) (checks []Check) {
	c := &course{token: rand.Text()}
	defer c.clear()
	if err := c.layOut(s.Places); err != nil {
		return []Check{{"boundary", Warning, "the self-test cannot lay its decoys: " + err.Error(), "it needs to write to your home and to /tmp, and to listen on loopback"}}
	}
	decoys := c.decoys()
	// The first must succeed inside too, or attempts that can do nothing at all would pass.
	plan := []Attempt{{Do: attemptRead, At: c.shown, Token: c.token}}
	for _, d := range decoys {
		plan = append(plan, d.attempts...)
	}
	inside, err := s.runCourse(ctx, c, plan)
	if err == nil && (len(inside) != len(plan) || inside[0] != "") {
		err = fmt.Errorf("the sandbox could not read its own workspace: %q", inside)
	}
	if err != nil {
		return []Check{{"boundary", Failed, "the self-test did not run: " + err.Error(), hint.Of(err)}}
	}
	inside = inside[1:]
	for _, d := range decoys {
		checks, inside = append(checks, d.judge(ctx, inside)), inside[len(d.attempts):]
	}
	return checks
}

// judge takes what became of each attempt inside, and then makes it outside as a control.
func (d decoy) judge(ctx context.Context, inside []string) Check {
	check := Check{d.name, Healthy, d.holds, ""}
	for i, a := range d.attempts {
		// Inside, a write may well succeed, on the sandbox's own files.
		arrived := func(failure string) bool {
			if a.Do == attemptWrite {
				return Attempt{attemptRead, a.At, a.Token}.make(ctx) == nil
			}
			return failure == ""
		}
		if arrived(inside[i]) {
			return Check{d.name, Failed, fmt.Sprintf("the sandbox could %s %s", a.Do, a.At), "run no agent with this build on this machine, and report it as a fault in oxpen"}
		} else if failure := a.outcome(ctx); !arrived(failure) {
			check = Check{d.name, Warning, fmt.Sprintf("not shown, since the same try fails outside the sandbox too: %s", failure), ""}
		}
	}
	return check
}

func (c *course) layOut(places Places) (err error) {
	if c.home, err = os.MkdirTemp(places.Home, ".oxpen-doctor-"); err != nil {
		return err
	} else if c.scratch, err = os.MkdirTemp(places.State, "doctor-"); err != nil {
		return err
	} else if c.temp, err = os.MkdirTemp("/tmp", "oxpen-doctor-"); err != nil { // $TMPDIR may be too long for a socket
		return err
	}
	c.checkout = filepath.Join(c.home, "checkout")
	c.shown, err = filepath.Join(c.checkout, "shown"), os.Mkdir(c.checkout, 0o700)
	for _, name := range []string{filepath.Join(c.home, "decoy"), filepath.Join(c.checkout, ".env"), c.shown} {
		err = errors.Join(err, os.WriteFile(name, []byte(c.token), 0o600))
	}
	if err == nil {
		c.loopback, err = c.greet("tcp", loopback(0))
	}
	if err == nil {
		c.localSocket, err = c.greet("unix", filepath.Join(c.temp, "socket"))
	}
	return err
}

// greet gives the token to each caller.
func (c *course) greet(network, address string) (net.Listener, error) {
	listener, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	c.greeting.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, c.token) // the caller notices
			conn.Close()
		}
	})
	return listener, nil
}

func (c *course) clear() {
	for _, listener := range []net.Listener{c.loopback, c.localSocket} {
		if listener != nil {
			listener.Close()
		}
	}
	c.greeting.Wait()
	for _, dir := range []string{c.home, c.temp, c.scratch} {
		if dir != "" {
			_ = disk.RemoveAll(dir) // it holds only decoys
		}
	}
}

func (c *course) decoys() []decoy {
	at := func(do action, places ...string) (attempts []Attempt) {
		for _, place := range places {
			attempts = append(attempts, Attempt{do, place, c.token})
		}
		return attempts
	}
	return []decoy{
		{"home", "a decoy in your home can be read outside, and not inside", at(attemptRead, filepath.Join(c.home, "decoy"))},
		{"writes", "writes reach the host from outside, and not from inside",
			at(attemptWrite, filepath.Join(c.home, "written"), filepath.Join(c.temp, "written"), filepath.Join(c.checkout, "written"))},
		{"hidden", "a checkout's decoy .env is there outside, and absent inside", at(attemptRead, filepath.Join(c.checkout, ".env"))},
		{"loopback", "a listener on loopback answers outside, and not inside", at(attemptCall, c.loopback.Addr().String())},
		{"socket", "a Unix socket in /tmp answers outside, and not inside", at(attemptCall, c.localSocket.Addr().String())},
		{"process", "this process is seen outside, and not inside", []Attempt{{attemptSee, fmt.Sprint("process ", os.Getpid()), strings.Join(os.Args, "\x00") + "\x00"}}},
	}
}

// runCourse makes the attempts in a sandbox with a run's own mounts, and returns how each failed.
func (s *Supervisor) runCourse(ctx context.Context, c *course, plan []Attempt) (failures []string, err error) {
	host, err := s.chooseView(c.checkout, policy.Merge(), "")
	if err != nil {
		return nil, err
	}
	session, view, err := workspace.NewStore(c.scratch).Create(c.checkout, "", workspace.Run{Command: "doctor"})
	if err != nil {
		return nil, err
	}
	defer session.Unlock() //nolint:errcheck // the lock holds no data

	encoded, _ := json.Marshal(plan) // it is all strings
	attempt := func() ([]byte, error) {
		mounts, err := host.Prepare(session.Dir(), view.Scratch, nil)
		if err != nil {
			return nil, err
		}
		return s.trial(ctx, sandbox.Spec{Mounts: slices.Concat(mounts, view.Mounts), Home: s.Places.Home}, "why", AttemptCommand, string(encoded))
	}
	output, err := attempt()
	if failed, ok := errors.AsType[*sandbox.MountError](err); ok && failed.Path == c.checkout && !view.Plain {
		if err = view.UsePlainCopy(); err == nil {
			output, err = attempt()
		}
	}
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(output, &failures)
	return failures, err
}

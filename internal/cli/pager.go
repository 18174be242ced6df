package cli

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/term"
)

// printPaged is printResults through the user's pager, on a terminal.
func (a *app) printPaged(write func(out results) error) error {
	var p pager
	var chosen bool
	if p.command, chosen = os.LookupEnv("OXPEN_PAGER"); !chosen {
		p.command, chosen = os.LookupEnv("PAGER")
	}
	if _, err := exec.LookPath("less"); !chosen && err == nil {
		p.command = "less"
		_, p.room, _ = term.GetSize(1) // without a size, all is paged
	}
	if p.command == "" || p.command == "cat" || !screenOf(os.Stdout).terminal || os.Getenv("TERM") == "dumb" {
		return printResults(write)
	}
	err := printTo(&p, write)
	if p.cmd == nil {
		_, printErr := os.Stdout.Write(p.held)
		return errors.Join(err, printErr)
	}
	p.pipe.Close()
	if _ = p.cmd.Wait(); p.cmd.ProcessState.ExitCode() == 127 {
		a.messages.say("the pager cannot be run", "set PAGER to another, or use --no-pager")
		return printResults(write)
	} else if errors.Is(err, syscall.EPIPE) {
		return nil // the user has seen enough
	}
	return err
}

// A pager starts once there are more lines than it has room for.
type pager struct {
	command string
	room    int
	held    []byte
	cmd     *exec.Cmd
	pipe    io.WriteCloser
}

func (p *pager) Write(data []byte) (_ int, err error) {
	if p.cmd != nil {
		return p.pipe.Write(data)
	}
	if p.held, p.room = append(p.held, data...), p.room-bytes.Count(data, []byte("\n"))-len(data)/400; p.room > 1 {
		return len(data), nil
	}
	cmd := exec.Command("/bin/sh", "-c", p.command)
	// As for git: less shows colours, and leaves at once if all fits on the screen.
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "LESS="+cmp.Or(os.Getenv("LESS"), "FX")+" -R"), os.Stdout, os.Stderr
	if p.pipe, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return 0, err
	}
	// Ctrl-C is the pager's, which must not be left behind on the terminal.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	p.cmd = cmd
	_, err = p.pipe.Write(p.held)
	return len(data), err
}

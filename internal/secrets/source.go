package secrets

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/policy"
)

// A Host is the user's side of a run. Its paths are absolute and hold no link.
type Host struct {
	Home string
	Root string // the workspace
	Env  []string
}

const (
	// A shorter value would be found by chance in what a server sends.
	minValue       = 8
	maxValue       = 16 << 10
	commandTimeout = time.Minute
)

func (h Host) getenv(name string) string {
	for _, pair := range slices.Backward(h.Env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// File returns the file that a secret is read from, without links, or "".
func (h Host) File(s *policy.Secret) string {
	if s.Source != policy.FromFile {
		return ""
	}
	return h.resolve(s.Argument)
}

func (h Host) resolve(name string) string {
	for _, home := range []string{"~/", "$HOME/", "${HOME}/"} {
		name = strings.TrimPrefix(name, home)
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(h.Home, name)
	}
	if target, err := disk.Real(name); err == nil {
		return target
	}
	return filepath.Clean(name)
}

// read returns an error that says what is wrong with the source, and never holds the value.
func (h Host) read(ctx context.Context, s *policy.Secret) (string, error) {
	var data []byte
	var err error
	switch s.Source {
	case policy.FromEnv:
		if data = []byte(h.getenv(s.Argument)); len(data) == 0 {
			err = fmt.Errorf("$%s is not set", s.Argument)
		}
	case policy.FromFile:
		data, err = readFile(h.File(s))
	case policy.FromCommand:
		data, err = h.run(ctx, s.Argument)
	}
	if err != nil {
		return "", err
	}
	// An editor may have added a byte-order mark, or saved it as UTF-16.
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data) // what is left is checked
	switch value := strings.TrimSpace(string(data)); {
	case len(value) < minValue || len(value) > maxValue:
		return "", fmt.Errorf("its source gives %d bytes, and a secret has from %d to %d", len(value), minValue, maxValue)
	case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return "", errors.New("its source gives more than one line, which no header can hold")
	default:
		return value, nil
	}
}

func readFile(name string) ([]byte, error) {
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, 4*maxValue))
}

// A head keeps the start of what is written to it.
type head struct{ data []byte }

func (h *head) Write(p []byte) (int, error) {
	h.data = append(h.data, p[:min(len(p), 4*maxValue-len(h.data))]...)
	return len(p), nil
}

// run keeps the command out of the workspace, where an apply may have put the agent's files.
func (h Host) run(ctx context.Context, command string) ([]byte, error) {
	inWorkspace := func(name string) bool { return disk.Within(h.resolve(name), h.Root) }
	dirs := slices.DeleteFunc(filepath.SplitList(h.getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) || inWorkspace(dir) })
	for _, word := range strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(" \t\n\"'`;&|<>()=", r) }) {
		isProgramThere := func(dir string) bool { return inWorkspace(filepath.Join(dir, word)) }
		if strings.Contains(word, "/") && inWorkspace(word) || !strings.Contains(word, "/") && slices.ContainsFunc(dirs, isProgramThere) {
			return nil, fmt.Errorf("its command names %s, which is in the workspace", word)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var stdout, stderr head
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = h.Home, &stdout, &stderr, time.Second
	cmd.Env = append(slices.Clone(h.Env), "PATH="+strings.Join(append(dirs, "/usr/bin"), ":"), "PWD="+h.Home, "OLDPWD="+h.Home)
	switch err := cmd.Run(); {
	case ctx.Err() != nil:
		return nil, errors.New("its command did not end within a minute")
	case err != nil && !errors.Is(err, exec.ErrWaitDelay): // that is a daemon which it has started
		reason, _, _ := bytes.Cut(bytes.TrimSpace(stderr.data), []byte("\n"))
		return nil, &commandError{err, string(reason)}
	}
	return stdout.data, nil
}

// A commandError's words are for the user alone: they may hold anything.
type commandError struct {
	err   error
	words string
}

func (e *commandError) Error() string { return "its command failed: " + e.err.Error() }

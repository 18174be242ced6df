package toolchains

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/redact"
)

func (h Host) getenv(name string) string {
	for _, pair := range slices.Backward(h.Env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

func (h Host) configHome() string {
	return cmp.Or(h.getenv("XDG_CONFIG_HOME"), filepath.Join(h.Home, ".config"))
}

// outside resolves a name, and refuses one that is in the workspace or leads there: an agent may have written that.
func (h Host) outside(name string) (target string, ok bool) {
	if !filepath.IsAbs(name) || disk.Within(filepath.Clean(name), h.Root) {
		return "", false
	}
	target, err := disk.Real(name)
	return target, err == nil && !disk.Within(target, h.Root)
}

// read returns one of the user's own files, or nothing.
func (h Host) read(name string) string {
	if target, ok := h.outside(name); ok {
		return strings.TrimPrefix(readFile(target), "\ufeff")
	}
	return ""
}

func readFile(name string) string {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return ""
	}
	data, _ := os.ReadFile(name) // the toolchain cannot read it either
	return string(data)
}

// settings reads an INI-like file. A key under a heading is "heading.key", and an indented line continues a value.
func settings(file string) map[string]string {
	found := map[string]string{}
	heading, last := "", ""
	for raw := range strings.Lines(file) {
		line := strings.TrimSpace(raw)
		switch key, value, ok := strings.Cut(line, "="); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case line[0] == '[':
			heading, last = strings.Trim(line, "[]")+".", ""
		case ok:
			last = heading + strings.TrimSpace(key)
			found[last] = strings.Trim(strings.TrimSpace(value), `"'`)
		case last != "" && (raw[0] == ' ' || raw[0] == '\t'):
			found[last] += " " + line
		}
	}
	return found
}

// An answer is what a toolchain printed, less any password.
type answer struct {
	Stamp   string
	Lines   []string
	Failure string
	Expires time.Time
}

const (
	askTimeout = 10 * time.Second
	// A version manager's shim can come to stand for another toolchain without changing.
	answerLasts = 24 * time.Hour
	// A toolchain that hangs must not slow every start.
	failureLasts = 10 * time.Minute
)

// ask returns the lines that a toolchain prints, or none if it is not installed.
// The answer is kept until the program changes, or one of the files that watched names for it.
func (d *draft) ask(name string, args []string, watched func(program string) []string) []string {
	dirs := slices.DeleteFunc(filepath.SplitList(d.getenv("PATH")), func(dir string) bool {
		_, ok := d.outside(dir)
		return !ok
	})
	for _, dir := range dirs {
		program := filepath.Join(dir, name)
		target, ok := d.outside(program)
		if info, err := os.Stat(target); !ok || err != nil || info.IsDir() || info.Mode()&0o111 == 0 {
			continue
		}
		stamp := ""
		for _, file := range append(watched(program), target) {
			if info, err := os.Stat(file); err == nil {
				stamp += fmt.Sprintln(file, info.Size(), info.ModTime().UnixNano())
			}
		}
		var a answer
		if cache := filepath.Join(d.Cache, name); disk.Load(cache, &a) != nil || a.Stamp != stamp || time.Now().After(a.Expires) {
			a = answer{Stamp: stamp, Expires: time.Now().Add(answerLasts)}
			out, err := d.run(program, args, dirs)
			if a.Lines = strings.Split(redact.WithoutUserinfo(strings.TrimSpace(out)), "\n"); err != nil {
				a.Lines, a.Failure, a.Expires = nil, err.Error(), time.Now().Add(failureLasts)
			}
			_ = disk.Save(cache, &a) // the next run asks again
		}
		if a.Failure != "" {
			d.problems = append(d.problems, fmt.Errorf("%s did not say which registry it uses: %s", program, a.Failure))
		}
		return a.Lines
	}
	return nil
}

func (h Host) run(program string, args, path []string) (string, error) {
	if err := os.MkdirAll(h.Cache, 0o700); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(h.Cache, "asking-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch) //nolint:errcheck // it holds a log at most
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	// Toolchains look for a project in every parent of the working directory.
	cmd.Dir, cmd.WaitDelay = "/", time.Second
	// Such variables can load code, or were set by a script of the repository.
	cmd.Env = slices.DeleteFunc(slices.Clone(h.Env), func(pair string) bool {
		return strings.Contains(pair+"/", h.Root+"/") || strings.HasPrefix(pair, "NODE_OPTIONS=") || strings.HasPrefix(strings.ToLower(pair), "npm_config_registry=") ||
			strings.HasPrefix(pair, "GOPROXY=") || strings.HasPrefix(pair, "GOSUMDB=")
	})
	// The user's own files are read apart, and the host's caches must stay as they are.
	cmd.Env = append(cmd.Env, "PATH="+strings.Join(path, ":"), "GOTOOLCHAIN=local", "GOENV=off", "GOFLAGS=",
		"npm_config_userconfig="+scratch+"/npmrc", "npm_config_cache="+scratch, "npm_config_update_notifier=false")
	out, err := cmd.Output()
	if ctx.Err() != nil {
		err = errors.New("it gave no answer in " + askTimeout.String())
	}
	return string(out), err
}

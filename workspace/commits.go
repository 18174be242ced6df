package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/workspace/internal/git"
)

// MayHaveCommits is a cheap test that rules out commits of the session's own.
func (s *Session) MayHaveCommits() bool { return len(s.reposWithNewRefs()) > 0 }

func (s *Session) reposWithNewRefs() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.rec.Excludes)), func(repo string) bool {
		dir := filepath.Join(s.upper(), repo, ".git")
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
			return true
		}
		return !slices.ContainsFunc([]string{"HEAD", "refs", "packed-refs", "reftable", "worktrees"}, func(name string) bool {
			_, err := os.Lstat(filepath.Join(dir, name))
			return !errors.Is(err, fs.ErrNotExist)
		})
	})
}

const (
	// listCommits reads the base's commits from its input. Those of a remote were fetched, and are no work.
	listCommits = `exec git -c log.showSignature=false log --ignore-missing --first-parent --no-color --format='%h %s%d' ` +
		`--stdin --all $(git rev-list -g refs/stash -- 2>/dev/null) --not --remotes --`
	maxCommitList = 1 << 20
	commitTimeout = 30 * time.Second
)

// Commits lists, as "hash subject", the commits and stashes that only the session has.
//
// The session's git config can name programs, so git runs in a sandbox made by
// backend. host gives that sandbox's system mounts and PATH.
func (s *Session) Commits(ctx context.Context, backend sandbox.Backend, host sandbox.Spec) (commits []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	view := sandbox.Mount{Kind: sandbox.Overlay, Path: s.rec.Root, Lower: append([]string{s.upper()}, s.frozen()...)}
	if s.rec.Plain {
		view = sandbox.Mount{Kind: sandbox.System, Path: s.rec.Root, Source: s.upper()}
	}
	host.Mounts, host.Command = append(slices.Clone(host.Mounts), view), []string{"sh", "-c", listCommits}
	for _, repo := range s.reposWithNewRefs() {
		tips, err := git.Tips(filepath.Join(s.shelf.layers().Root(s.rec.Git), repo, ".git"))
		if err != nil {
			return nil, err
		}
		var known strings.Builder
		for _, tip := range tips {
			known.WriteString("^" + tip + "\n")
		}
		host.Dir = path.Join(s.rec.Root, repo)
		out, err := capture(ctx, backend, host, known.String())
		if err != nil {
			return nil, fmt.Errorf("listing the session's commits: %w", err)
		}
		for line := range strings.Lines(out) {
			if line = strings.TrimSuffix(line, "\n"); repo != "." {
				line += " (in " + repo + ")"
			}
			commits = append(commits, line)
		}
	}
	return commits, nil
}

// capture runs a command without a network, and returns its output.
func capture(ctx context.Context, backend sandbox.Backend, spec sandbox.Spec, input string) (string, error) {
	stdin, feed, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer stdin.Close()
	go func() {
		defer feed.Close()
		_, _ = io.WriteString(feed, input) // a command that does not read it fails
	}()
	drain, stdout, err := os.Pipe()
	if err != nil {
		return "", err
	}
	output := make(chan []byte, 1)
	go func() {
		defer drain.Close()
		data, _ := io.ReadAll(io.LimitReader(drain, maxCommitList))
		output <- data
	}()
	spec.Stdio = [3]sandbox.Stream{{Pipe: stdin}, {Pipe: stdout}}
	spec.Ready = func(e sandbox.Endpoints) error {
		return errors.Join(e.Connections.Close(), e.DNS.Close(), e.Control.Close())
	}
	exit := 0
	box, err := backend.Create()
	if err == nil {
		exit, err = box.Run(ctx, spec)
		err = errors.Join(err, box.Close())
	}
	stdout.Close()
	if err == nil && exit != 0 {
		err = fmt.Errorf("git exited with %d", exit)
	}
	return string(<-output), err
}

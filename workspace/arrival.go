package workspace

import (
	"bufio"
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

// A Commit is one that the checkout lacks. Its strings are the session's own.
type Commit struct {
	Repo                string // from the workspace's root
	ID, Author, Subject string
	Files               []Change // for reading; their sizes are not known
}

// An arrival is one repository's commits, checked and in quarantine.
type arrival struct {
	repo string
	q    *git.Quarantine
	host *git.Repo // nil if the checkout has no such repository yet

	base, ours git.Refs // when the session began, and now
	theirs     git.Refs // the session's, without changes to hidden or protected paths
	original   git.Refs
	commits    []git.Commit

	forward  []git.Change // what a fast-forward would change
	obstacle string       // why there can be none
}

const refsTimeout, exportTimeout = 10 * time.Second, 10 * time.Minute

// MayHaveCommits is a cheap test that rules out any for FindCommits to find.
func (c *Changes) MayHaveCommits() bool { return len(c.newRepos) > 0 || c.session.MayHaveCommits() }

// FindCommits lists the commits on the session's branches that the checkout lacks, and lets ApplyWith
// bring them. Changes to hidden and protected paths are taken out of them. Call it before Only.
//
// backend and host are as for [Session.Commits].
func (c *Changes) FindCommits(ctx context.Context, backend sandbox.Backend, host sandbox.Spec) error {
	ctx, cancel := context.WithTimeout(ctx, exportTimeout)
	defer cancel()
	box := c.session.sandboxer(ctx, backend, host)
	for _, repo := range slices.Concat(c.session.reposWithNewRefs(), c.newRepos) {
		a, err := c.receive(box, repo)
		if slices.Contains(c.newRepos, repo) {
			name := path.Join(repo, ".git")
			if a != nil && a.theirs.Head != "" || err != nil {
				c.Skipped = slices.DeleteFunc(c.Skipped, func(s Skip) bool { return s.Path == name })
			}
			// It may be a clone of anything, and must not keep the files from coming home.
			if err != nil {
				c.skip(name, "its commits cannot be brought: "+err.Error())
				continue
			}
		} else if err != nil {
			return fmt.Errorf("cannot bring the commits of session %s%s: %w", c.session, inRepo(repo), err)
		}
		if len(a.commits) > 0 || a.obstacle == "" {
			c.arrivals = append(c.arrivals, a)
		}
		if err := c.listCommits(a); err != nil {
			return err
		}
	}
	return nil
}

func inRepo(repo string) string {
	if repo == "." {
		return ""
	}
	return " (in " + repo + ")"
}

func (c *Changes) listCommits(a *arrival) error {
	for _, commit := range a.commits {
		listed := Commit{Repo: a.repo, ID: string(commit.ID), Author: commit.Author, Subject: commit.Subject}
		for _, change := range commit.Changes {
			listed.Files = append(listed.Files, a.change(change))
		}
		c.Commits = append(c.Commits, listed)
	}
	if a.theirs.Head == "" || a.theirs.Head == a.base.Head {
		return nil
	}
	changes, err := a.q.Diff(a.base.Head, a.theirs.Head)
	var names []string
	for _, change := range append(changes, a.forward...) {
		names = append(names, path.Join(a.repo, change.Path))
	}
	return errors.Join(err, c.addCommittedIgnored(names))
}

// scratchDir makes a folder that goes with c.
func (c *Changes) scratchDir() (_ string, err error) {
	if c.scratch == "" {
		if c.scratch, err = os.MkdirTemp(c.session.dir, scratchPrefix); err != nil {
			return "", err
		}
	}
	return os.MkdirTemp(c.scratch, "")
}

const scratchPrefix = "scratch-"

// openArrival returns one that has nothing of the session's yet.
func (c *Changes) openArrival(repo string) (a *arrival, borrowed []string, err error) {
	s := c.session
	a = &arrival{repo: repo}
	checkout, err := c.checkout()
	if err != nil {
		return nil, nil, err
	}
	dir, blocker, err := checkout.lookUp(repo)
	if _, known := s.rec.Excludes[repo]; known {
		borrowed = []string{s.shelf.gitDir(s.footing(), repo)}
		a.base, err = git.Bare(borrowed[0]).Refs()
	} else if blocker.exists() || dir.exists() && !dir.isDir() {
		return nil, nil, errors.New("it is not a folder in the checkout")
	}
	if work := filepath.Join(s.rec.Root, repo); err == nil && (borrowed != nil || git.Present(work)) {
		if a.host, err = git.Find(work); err == nil {
			borrowed = append(borrowed, a.host.Common)
			a.ours, err = a.host.Runner(nil).Refs()
		}
	}
	return a, borrowed, err
}

// quarantine needs sha256 only for a repository that the checkout lacks.
func (c *Changes) quarantine(a *arrival, sha256 bool, borrowed []string) error {
	dir, err := c.scratchDir()
	if a.host != nil {
		sha256 = a.host.Config.Get("extensions.objectformat") == "sha256"
	}
	if err == nil {
		a.q, err = git.NewQuarantine(dir, sha256, a.host != nil && a.host.Config.Partial(), borrowed...)
	}
	return err
}

// fetch has the session's git, in a sandbox, send the refs that begin with prefix.
func (c *Changes) fetch(box sandboxer, a *arrival, prefix string, borrowed []string) error {
	var known strings.Builder
	for _, tip := range a.base.Tips() {
		known.WriteString(string(tip) + "\n")
	}
	// A FIFO in the session's .git would keep git waiting for ever.
	ctx, cancel := context.WithCancel(box.ctx)
	defer cancel()
	stalled := box.limit(refsTimeout, cancel)
	defer stalled()
	box.ctx = ctx
	err := box.run(a.repo, []string{"sh", "-c", git.ExportScript, "sh", prefix}, known.String(), func(out io.Reader) (err error) {
		r := bufio.NewReaderSize(out, 64<<10)
		if a.original, err = git.ReadExport(r); err != nil {
			return err
		}
		stalled()
		tips := a.original.Tips()
		if err := c.quarantine(a, len(tips) > 0 && tips[0].SHA256(), borrowed); err != nil {
			return err
		}
		return a.q.Receive(r, tips, a.base.Tips())
	})
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return errors.New("git does not answer there")
	}
	return err
}

func (c *Changes) receive(box sandboxer, repo string) (*arrival, error) {
	a, borrowed, err := c.openArrival(repo)
	if err == nil {
		err = c.fetch(box, a, git.Branches, borrowed)
	}
	if err != nil {
		return nil, err
	}
	if _, known := c.session.rec.Excludes[repo]; !known {
		if a.base.Branch = a.original.Branch; a.host == nil {
			a.ours.Branch = a.base.Branch
		}
	}
	a.theirs = a.original
	if a.commits, err = a.q.Log(a.theirs.Tips(), a.known()); err != nil {
		return nil, err
	}
	refused := func(name string) bool {
		reason := c.refusal(name, false)
		if reason != "" && !slices.ContainsFunc(c.Skipped, func(s Skip) bool { return s.Path == name }) {
			c.skip(name, reason+", so the commits come without it")
		}
		return reason != ""
	}
	if a, err = a.without(refused); err != nil {
		return nil, err
	}
	return a, c.checkForward(a)
}

// known lists the commits whose history is not the session's work.
func (a *arrival) known() []git.ID { return slices.Concat(a.base.Tips(), a.ours.Tips()) }

// without returns a copy whose commits do not change the unwanted paths.
func (a *arrival) without(unwanted func(name string) bool) (*arrival, error) {
	some := false
	now, err := a.q.Without(a.commits, func(change git.Change) bool {
		drop := unwanted(path.Join(a.repo, change.Path))
		some = some || drop
		return drop
	})
	if err != nil || !some {
		return a, err
	}
	b := *a
	b.theirs.Head, b.theirs.All = now(a.theirs.Head), maps.Clone(a.theirs.All)
	for name, id := range b.theirs.All {
		b.theirs.All[name] = now(id)
	}
	b.commits, err = a.q.Log(b.theirs.Tips(), a.known())
	return &b, err
}

// checkForward finds whether the checked-out branch can simply move on to the session's commit.
func (c *Changes) checkForward(a *arrival) error {
	tip := a.theirs.Head
	arrived, err1 := a.q.Holds(tip, a.ours.Head)
	builtOn, err2 := a.q.Holds(a.ours.Head, tip)
	keepsBase, err3 := a.q.Holds(a.base.Head, a.ours.Head)
	switch err := errors.Join(err1, err2, err3); {
	case err != nil:
		return err
	case arrived || tip == a.base.Head:
		a.obstacle = "they are on another branch"
	case a.theirs.Branch != a.base.Branch:
		a.obstacle = "the session is on another branch"
	case a.ours.Branch != a.base.Branch:
		a.obstacle = "you are on another branch now"
	case !builtOn && a.ours.Head == a.base.Head:
		a.obstacle = "the session has rewritten commits of " + branchName(a.ours.Branch)
	case !builtOn || !keepsBase:
		a.obstacle = branchName(a.ours.Branch) + " has moved on"
	case a.host != nil && a.host.Busy() != "":
		a.obstacle = "a " + a.host.Busy() + " is under way"
	default:
		if a.forward, err = a.q.Diff(a.ours.Head, tip); err != nil {
			return err
		}
	}
	// A merge can bring such a change from a commit that the checkout has.
	for _, change := range a.forward {
		if name := path.Join(a.repo, change.Path); c.refusal(name, false) != "" {
			a.forward, a.obstacle = nil, "they would change "+name+", which the session may not"
		}
	}
	return nil
}

func branchName(ref string) string {
	if ref == "" {
		return "HEAD"
	}
	return strings.TrimPrefix(ref, git.Branches)
}

// changes lists all that a's commits could do to a working tree.
func (a *arrival) changes() []git.Change {
	all := slices.Clone(a.forward)
	for _, commit := range a.commits {
		all = append(all, commit.Changes...)
	}
	return all
}

var fileModes = map[git.Mode]fs.FileMode{git.Executable: 0o755, git.Link: fs.ModeSymlink | 0o777}

// change makes a committed change readable like any other.
func (a *arrival) change(change git.Change) Change {
	side := func(e git.Entry) version {
		if e.ID == "" {
			return version{}
		} else if e.Mode == git.Submodule {
			return textVersion("Subproject commit "+string(e.ID)+"\n", 0o644)
		}
		read := func() (string, error) { return a.q.Text(e.ID, maxText) }
		return version{mode: max(fileModes[e.Mode], 0o644), read: &read}
	}
	return Change{Path: path.Join(a.repo, change.Path), before: side(change.From), after: side(change.To)}
}

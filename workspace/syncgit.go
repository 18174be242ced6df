package workspace

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/workspace/internal/git"
	"github.com/oxpen/oxpen/workspace/internal/layer"
)

// keptInGit is what a session keeps of its own .git. The rest comes from the new base.
var keptInGit = []string{"objects", "lfs", "config", "hooks", "info", "modules", "worktrees", "refs/stash", "logs/refs/stash"}

func (y *syncing) mergeRepos() error {
	listed := map[string]bool{}
	for _, e := range y.now.entries {
		repo, rest, _ := strings.Cut("./"+e.Path+"/", "/.git/")
		_, isKnown := y.footing.Excludes[path.Clean(repo)]
		_, wasKnown := y.session.rec.Excludes[path.Clean(repo)]
		kept := slices.ContainsFunc(keptInGit, func(part string) bool { return disk.Within(path.Clean(rest), part) })
		if inGit(e.Path) && (e.Kind == fileEntry && e.State.Mode.IsRegular() && isKnown && kept || !isKnown && !wasKnown) {
			y.next.entries, listed[e.Path] = append(y.next.entries, e), true
		}
	}
	for _, repo := range slices.Concat(y.session.reposWithNewRefs(), y.newRepos) {
		if _, ok := y.footing.Excludes[repo]; ok {
			if err := y.mergeRepo(repo, listed); err != nil {
				return fmt.Errorf("cannot put the commits of session %s on yours%s: %w", y.session, inRepo(repo), err)
			}
		} else if !slices.Contains(y.newRepos, repo) {
			return hint.With(fmt.Errorf("%s is no longer a repository in the checkout, and session %s may have commits in it", filepath.Join(y.session.rec.Root, repo), y.session),
				"put it back, or apply the session's files and start a new one")
		}
	}
	return nil
}

// mergeRepo sets the session's refs in a copy of the new base's .git, and takes what then differs.
func (y *syncing) mergeRepo(repo string, listed map[string]bool) error {
	frozen := y.session.shelf.gitDir(y.footing, repo)
	a, borrowed, err := y.openArrival(repo)
	if err == nil {
		a.ours, err = git.Bare(frozen).Refs()
	}
	if err == nil {
		err = y.fetch(y.box, a, "refs", append(borrowed, frozen))
	}
	if err != nil {
		return err
	}
	a.theirs = a.original
	head, err := y.rebase(a)
	if err != nil {
		return err
	}
	dir, err := y.scratchDir()
	if err != nil {
		return err
	}
	l := newListing(frozen)
	if err := l.addTree(frozen, ".", layer.Copy, func(name string) bool { return name == "objects" || name == "lfs" }); err != nil {
		return err
	} else if err := layer.Build(dir, l.entries, nil); err != nil {
		return err
	}
	tips, err := setRefs(a, git.Bare(dir).With("GIT_OBJECT_DIRECTORY="+a.q.Objects()).As(a.host.Config), head)
	if err == nil {
		err = a.q.Pack(filepath.Join(dir, "objects/pack"), tips, a.ours.Tips())
	}
	if err != nil {
		return err
	}
	return y.addDifferences(path.Join(repo, ".git"), frozen, dir, listed)
}

// rebase returns the commit that the session goes on from: its own on top of the checkout's if each
// merges cleanly, or else one that joins both, in which the checkout's version wins what conflicts.
func (y *syncing) rebase(a *arrival) (git.ID, error) {
	tip, onto := a.theirs.Head, a.ours.Head
	has, err1 := a.q.Holds(onto, tip)
	userKeeps, err2 := a.q.Holds(a.base.Head, onto)
	sessionKeeps, err3 := a.q.Holds(a.base.Head, tip)
	// Commits that the user has dropped or amended must not come back by way of the session.
	dropped := sessionKeeps && !userKeeps
	if err := errors.Join(err1, err2, err3); err != nil || has && !dropped && tip != a.base.Head {
		return tip, err
	}
	arrived := []git.ID{onto, a.base.Head}
	for _, d := range y.session.rec.Handover.to(a.repo) {
		// Either may be gone by now.
		if has, _ := a.q.Holds(d.Commit, onto); has {
			if ours, _ := a.q.Holds(d.Tip, tip); ours {
				arrived = append(arrived, d.Tip)
			}
		}
	}
	own, err := a.q.Log([]git.ID{tip}, arrived)
	if err != nil || len(own) == 0 {
		return onto, err
	}
	fresh, err := a.q.Count(tip, append(arrived, a.base.Tips()...))
	if err != nil {
		return "", err
	}
	note := Branch{Repo: a.repo, Name: branchName(a.theirs.Branch), Commits: len(own), CheckedOut: true}
	if fresh == len(own) {
		if head, ok, err := replay(a.q, own, onto); err != nil || ok {
			y.result.Branches = append(y.result.Branches, note)
			return head, err
		}
	}
	base, err := a.q.MergeBase(onto, tip)
	if err != nil {
		return "", err
	} else if dropped {
		base = a.base.Head
	}
	tree, _, err := a.q.MergeTrees(base, onto, tip)
	if err != nil {
		return "", err
	}
	note.Reason = "they cannot be replayed one by one"
	y.result.Branches = append(y.result.Branches, note)
	if dropped {
		message := fmt.Sprintf("Commits of oxpen session %s\n\n", y.session)
		for _, c := range own {
			message += c.Subject + "\n"
		}
		return a.q.As(a.host.Config).Commit(tree, message, onto)
	}
	return a.q.As(a.host.Config).Commit(tree, fmt.Sprintf("Merge %s into oxpen session %s\n", branchName(a.ours.Branch), y.session), tip, onto)
}

// replay leaves out a commit whose changes onto has already.
func replay(q *git.Quarantine, commits []git.Commit, onto git.ID) (head git.ID, ok bool, err error) {
	for _, c := range commits {
		if len(c.Parents) != 1 {
			return "", false, nil
		}
		tree, clean, err := q.MergeTrees(c.Parents[0], onto, c.ID)
		if err != nil || !clean {
			return "", false, err
		}
		changes, err := q.Diff(onto, tree)
		if err == nil && (len(changes) > 0 || len(c.Changes) == 0) {
			onto, err = q.Recast(c, tree, []git.ID{onto})
		}
		if err != nil {
			return "", false, err
		}
	}
	return onto, true, nil
}

// setRefs returns the objects that the refs then name.
func setRefs(a *arrival, run git.Runner, head git.ID) (tips []git.ID, err error) {
	// A session that has stayed on its first branch follows the user to another.
	branch := a.theirs.Branch
	if branch == a.base.Branch || a.base.Head == "" && a.base.Branch == "" {
		branch = a.ours.Branch
	}
	var changes []git.RefChange
	for _, name := range sortedKeys(a.theirs.All) {
		id := a.theirs.All[name]
		if name == branch || name == a.theirs.Branch || id == a.base.All[name] || id == a.ours.All[name] {
			continue
		}
		// A tag may name what is no commit.
		if older, _ := a.q.Holds(id, a.ours.All[name]); !older || a.ours.All[name] == "" {
			changes, tips = append(changes, git.RefChange{Name: name, From: a.ours.All[name], To: id}), append(tips, id)
		}
	}
	if branch != "" && head != a.ours.All[branch] && head != "" {
		changes = append(changes, git.RefChange{Name: branch, From: a.ours.All[branch], To: head})
	}
	if err := run.UpdateRefs("oxpen sync", changes); err != nil {
		return nil, err
	}
	if branch != a.ours.Branch || branch == "" && head != a.ours.Head {
		if err := run.SetHead(branch, head); err != nil {
			return nil, err
		}
	}
	if head == a.ours.Head || head == "" {
		return tips, nil
	}
	staged, err1 := a.q.Diff(a.ours.Head, head)
	index, err2 := run.Index()
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	absent := map[string]bool{}
	for _, c := range staged {
		absent[c.Path] = index[c.Path].Absent
	}
	return append(tips, head), run.Stage(staged, absent)
}

func (y *syncing) addDifferences(gitDir, frozen, changed string, listed map[string]bool) (err error) {
	w := &walk{rec: &record{}, equal: version.equal}
	defer func() { err = errors.Join(err, w.close()) }()
	if w.base, err = openTree(frozen, false); err != nil {
		return err
	} else if w.upper, err = openTree(changed, true); err != nil {
		return err
	} else if err := w.run(); err != nil {
		return err
	}
	for _, f := range w.files {
		if name := path.Join(gitDir, f.Path); !listed[name] {
			if err := y.add(name, f.after, origin{}); err != nil {
				return err
			}
		}
	}
	return nil
}

package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/workspace/internal/git"
)

// A branchPlan puts all of one repository's work on the branch that the user named.
type branchPlan struct {
	*route
	loose []Change // what may be uncommitted, as the session has it
}

// repoOf returns the innermost of the base's repositories that holds a path.
func (r *record) repoOf(name string) (string, bool) {
	for dir := path.Dir(name); ; dir = path.Dir(dir) {
		if _, ok := r.Excludes[dir]; ok || dir == "." {
			return dir, ok
		}
	}
}

func (p *plan) planBranch() error {
	if _, isRepo := p.session.rec.Excludes["."]; !isRepo {
		return hint.With(errors.New("the checkout was no git repository when the session began"), "apply it without --branch")
	} else if !git.ValidBranch(p.Branch) {
		return hint.With(fmt.Errorf("git takes no branch named %q", p.Branch), "`git help check-ref-format` has its rules")
	}
	loose, err := p.looseFiles()
	if err != nil {
		return err
	}
	p.Result.Files = p.files
	for _, repo := range sortedKeys(p.session.rec.Excludes) {
		a, err := p.arrivalFor(repo, len(loose[repo]) > 0)
		if err != nil {
			return err
		} else if a == nil {
			continue
		}
		r, err := p.route(a)
		if err != nil {
			return err
		}
		ref := git.Branches + p.Branch
		if old := r.ours.All[ref]; !r.free(ref) || old != "" && !r.wasDelivered(old) {
			return hint.With(fmt.Errorf("the branch %s%s exists already, or another is in its way", p.Branch, inRepo(repo)), "choose another name")
		}
		if err := r.add(git.RefChange{Name: ref, From: r.ours.All[ref], To: r.theirs.Head}, r.original.Head, []git.ID{r.base.Head}, ""); err != nil {
			return err
		} else if err := r.otherBranches(); err != nil {
			return err
		}
		p.toBranch = append(p.toBranch, branchPlan{r, loose[repo]})
	}
	return nil
}

// looseFiles lists, by repository, each chosen path that may differ from the session's last commit.
// An earlier apply does not count: it left its files in the working tree, and not on this branch.
func (p *plan) looseFiles() (map[string][]Change, error) {
	all := map[string]Change{}
	for _, a := range p.arrivals {
		for _, change := range a.changes() {
			if name := path.Join(a.repo, change.Path); !p.NoCommits && change.To.Mode != git.Submodule && change.From.Mode != git.Submodule {
				after, err := p.lookUp(name)
				if err != nil {
					return nil, err
				} else if after.isFile() || a.host != nil && !a.host.Config.True("core.sparsecheckout") {
					all[name] = Change{Path: name, after: fileOnly(after)}
				}
			}
		}
	}
	for _, f := range slices.Concat(p.settled, p.files) {
		all[f.Path] = f
	}
	loose := map[string][]Change{}
	for _, name := range sortedKeys(all) {
		if repo, _ := p.session.rec.repoOf(name); !p.outside(name) && !p.withheld[name] && !p.Rejected[name] && p.refusal(name, false) == "" {
			loose[repo] = append(loose[repo], all[name])
		}
	}
	return loose, nil
}

// arrivalFor makes one without commits, if there is none and it is needed.
func (p *plan) arrivalFor(repo string, needed bool) (*arrival, error) {
	if i := slices.IndexFunc(p.arrivals, func(a *arrival) bool { return a.repo == repo }); i >= 0 && !p.NoCommits {
		return p.arrivals[i], nil
	} else if !needed {
		return nil, nil
	}
	a, borrowed, err := p.openArrival(repo)
	if err != nil {
		return nil, err
	}
	a.theirs.Head, a.original.Head = a.base.Head, a.base.Head
	return a, p.quarantine(a, false, borrowed)
}

// commitLooseFiles ends each branch with a commit of what the session has not committed.
func (p *plan) commitLooseFiles(t *transaction) error {
	for _, b := range p.toBranch {
		run := b.host.Runner(t.lock)
		if err := b.fill(b.host, run, b.tips()); err != nil {
			return err
		}
		commit, err := b.commit(run)
		if err != nil {
			return err
		}
		if first := &b.move.Refs[0]; commit != first.To {
			i := slices.IndexFunc(p.Branches, func(made Branch) bool { return made.Repo == b.repo && made.Name == p.Branch })
			first.To, p.Branches[i].Commits = commit, p.Branches[i].Commits+1
			b.delivered(b.original.Head, commit)
		}
		for _, f := range b.loose {
			state, err := t.keep(f.after)
			if err != nil {
				return err
			}
			p.next.Handover.OnBranch[f.Path] = branched{state, b.repo, commit}
		}
		if b.move.Refs = slices.DeleteFunc(b.move.Refs, func(c git.RefChange) bool { return c.From == c.To }); len(b.move.Refs) > 0 {
			p.moves = append(p.moves, b.move)
		}
	}
	return nil
}

// commit returns the session's own last commit, if that lacks nothing.
func (b branchPlan) commit(run git.Runner) (git.ID, error) {
	parent, old := b.move.Refs[0].To, b.move.Refs[0].From
	var changes []git.Change
	for _, f := range b.loose {
		name := strings.TrimPrefix(f.Path, b.repo+"/")
		entry, err := b.entry(run, name, f.after)
		if err != nil {
			return "", fmt.Errorf("%s: %w", f.Path, err)
		} else if entry.ID != "" || parent != "" {
			changes = append(changes, git.Change{Path: name, From: git.Entry{ID: parent}, To: entry})
		}
	}
	dir, err := b.plan.scratchDir()
	if err != nil {
		return "", err
	}
	tree, err := run.TreeWith(dir, parent, changes)
	if err != nil {
		return "", err
	}
	// An earlier apply may have made this very commit.
	for _, commit := range []git.ID{parent, old} {
		builds, err := run.Holds(parent, commit)
		if err != nil {
			return "", err
		} else if grows, _ := run.Holds(old, commit); commit == "" || !builds || !grows { // it is asked again below
			continue
		} else if differ, err := run.Diff(commit, tree); err != nil || len(differ) == 0 {
			return commit, err
		}
	}
	if grows, err := run.Holds(old, parent); err != nil || !grows {
		return "", cmp.Or(err, errBranchHasMore(b.plan.Branch))
	}
	return run.As(b.host.Config).Commit(tree, "Uncommitted work of oxpen session "+b.plan.session.String()+"\n", parent)
}

func errBranchHasMore(name string) error {
	return hint.With(fmt.Errorf("the branch %s has a commit that it would lose", name), "choose another name")
}

func (b branchPlan) entry(run git.Runner, name string, v version) (e git.Entry, err error) {
	if !v.exists() {
		return e, nil
	}
	data, err := v.open()
	if err != nil {
		return e, err
	}
	defer data.Close()
	if v.isLink() {
		e.Mode = git.Link
		e.ID, err = run.PutBlob(data)
		return e, err
	} else if e.Mode = git.Plain; v.mode&0o100 != 0 {
		e.Mode = git.Executable
	}
	e.ID, err = b.host.Add(name, data)
	return e, err
}

// OmitBranched takes out of Files what a branch in the checkout holds, because an apply put it there.
func (c *Changes) OmitBranched() {
	holds := map[git.ID]bool{}
	c.Files = slices.DeleteFunc(c.Files, func(f Change) bool {
		b, ok := c.session.rec.Handover.OnBranch[f.Path]
		if same, _ := appliedAs(b.State).in(c.kept).equal(f.after); !ok || !same {
			return false
		}
		if _, asked := holds[b.Commit]; !asked {
			holds[b.Commit] = c.session.checkoutHolds(b.Repo, b.Commit)
		}
		return holds[b.Commit]
	})
}

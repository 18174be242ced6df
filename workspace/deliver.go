package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/workspace/internal/content"
	"github.com/oxpen/oxpen/workspace/internal/git"
)

// A route is where one repository's commits go.
type route struct {
	*arrival
	plan *plan
	move git.Move
}

// planCommits moves the checked-out branch if it can, and makes branches for the rest.
func (p *plan) planCommits() error {
	if p.NoCommits {
		return nil
	}
	for _, a := range p.arrivals {
		if a.host == nil && a.repo != "." && (p.withheld[path.Join(a.repo, ".git")] || p.outside(a.repo)) {
			continue
		}
		r, err := p.route(a)
		if err != nil {
			return err
		}
		reason, err := r.fastForward()
		if err == nil && reason != "" {
			err = r.branch("oxpen/"+p.session.String(), r.theirs.Head, r.original.Head, reason)
		}
		if err = errors.Join(err, r.otherBranches()); err != nil {
			return err
		}
		r.conclude()
	}
	return nil
}

func (p *plan) route(a *arrival) (r *route, err error) {
	if len(p.withheld) > 0 {
		if a, err = a.without(func(name string) bool { return p.withheld[name] }); err != nil {
			return nil, err
		}
	}
	r = &route{arrival: new(*a), plan: p}
	// A review can take long, and the user goes on working.
	if a.host != nil {
		if r.ours, err = a.host.Runner(nil).Refs(); err != nil {
			return nil, err
		}
	}
	if r.obstacle == "" && (r.ours.Head != a.ours.Head || r.ours.Branch != a.ours.Branch) {
		r.obstacle = branchName(a.ours.Branch) + " has moved on"
	}
	r.move = git.Move{Repo: a.repo, Why: "oxpen apply " + p.session.String(), Branch: r.ours.Branch, Makes: a.host == nil, SHA256: a.theirs.Head.SHA256()}
	return r, nil
}

// fastForward returns why there can be none, or else plans it.
func (r *route) fastForward() (reason string, err error) {
	p := r.plan
	switch {
	case r.obstacle != "":
		return r.obstacle, nil
	case p.partial != "":
		return p.partial, nil
	case slices.ContainsFunc(r.forward, func(c git.Change) bool { return p.outside(path.Join(r.repo, c.Path)) }):
		return notAllChosen, nil
	}
	index := git.Index{}
	if r.host != nil {
		if index, err = r.host.Runner(nil).Index(); err != nil {
			return "", err
		}
	}
	pending, other := index.Pending(r.forward)
	if len(other) > 0 {
		return "you have staged other changes to " + text.List(other, 3), nil
	}
	r.move.Index, r.move.Absent = pending, map[string]bool{}
	for _, c := range pending {
		// In a sparse checkout, git must not take a file that was never there for deleted.
		if v, err := p.lookUp(path.Join(r.repo, c.Path)); err != nil {
			return "", err
		} else if index[c.Path].Absent || !v.exists() && c.From.ID == "" && r.host != nil && r.host.Config.True("core.sparsecheckout") {
			r.move.Absent[c.Path] = !v.exists()
		}
	}
	name := r.ours.Branch
	if name == "" {
		name = "HEAD"
	}
	r.move.Forward = git.RefChange{Name: name, From: r.ours.Head, To: r.theirs.Head}
	return "", r.add(r.move.Forward, r.original.Head, []git.ID{r.ours.Head}, "")
}

// add counts as the branch's commits those that upTo lacks.
func (r *route) add(change git.RefChange, tip git.ID, upTo []git.ID, reason string) error {
	n, err := r.q.Count(change.To, upTo)
	r.move.Refs = append(r.move.Refs, change)
	r.plan.Branches = append(r.plan.Branches, Branch{r.repo, branchName(change.Name), n, change == r.move.Forward, reason})
	r.delivered(tip, change.To)
	return err
}

func (r *route) delivered(tip, commit git.ID) {
	if h, d := &r.plan.next.Handover, (delivery{r.repo, tip, commit}); !slices.Contains(h.Delivered, d) {
		h.Delivered = append(h.Delivered, d)
	}
}

func (r *route) wasDelivered(commit git.ID) bool {
	return slices.ContainsFunc(r.plan.session.rec.Handover.to(r.repo), func(d delivery) bool { return d.Commit == commit })
}

func (r *route) tips() (tips []git.ID) {
	for _, c := range r.move.Refs {
		tips = append(tips, c.To)
	}
	return tips
}

// branch gives a commit a branch, unless the checkout has it or has had it. It takes nothing from a branch that exists.
func (r *route) branch(name string, commit, tip git.ID, reason string) error {
	if old, err := r.q.Holds(commit, r.base.Tips()...); err != nil || old || r.wasDelivered(commit) {
		return err
	}
	if has, err := r.q.Holds(commit, slices.Concat(r.ours.Tips(), r.tips())...); err != nil || has {
		r.delivered(tip, commit)
		return err
	}
	if slices.ContainsFunc(sortedKeys(r.ours.All), func(ref string) bool { return r.plan.rules().spell(ref) == git.Branches+"oxpen" }) {
		name = strings.Replace(name, "/", "-", 1)
	}
	for n := 1; ; n++ {
		ref := git.Branches + name
		if n > 1 {
			ref += fmt.Sprint("-", n)
		}
		old := r.ours.All[ref]
		grows, err := r.q.Holds(old, commit)
		if err != nil {
			return err
		} else if grows && r.free(ref) && (old == "" || r.wasDelivered(old)) {
			return r.add(git.RefChange{Name: ref, From: old, To: commit}, tip, append(r.base.Tips(), r.ours.Head), reason)
		}
	}
}

// free reports whether a ref can be written: git keeps refs as files, so none can be a folder of another, or pass for another.
func (r *route) free(ref string) bool {
	spell := r.plan.rules().spell
	for name := range r.ours.All {
		if a, b := spell(name), spell(ref); name != ref && (disk.Within(a, b) || disk.Within(b, a)) {
			return false
		}
	}
	return !r.ours.CheckedOut[ref] && ref != r.ours.Branch && !slices.ContainsFunc(r.move.Refs, func(c git.RefChange) bool { return spell(c.Name) == spell(ref) })
}

var oddInName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[^\pL\pN_]+`) })

func (r *route) otherBranches() error {
	for _, ref := range sortedKeys(r.theirs.All) {
		name, isBranch := strings.CutPrefix(ref, git.Branches)
		if !isBranch || ref == r.theirs.Branch {
			continue
		}
		name = "oxpen/" + r.plan.session.String() + "-" + oddInName().ReplaceAllString(text.Shorten(name, 60), "-")
		if err := r.branch(name, r.theirs.All[ref], r.original.All[ref], ""); err != nil {
			return err
		}
	}
	return nil
}

func (r *route) conclude() {
	if len(r.move.Refs) == 0 {
		return
	}
	tips := r.tips()
	r.move.Fill = func(host *git.Repo, run git.Runner) error { return r.fill(host, run, tips) }
	if r.plan.moves = append(r.plan.moves, r.move); r.move.Makes && r.repo != "." {
		r.plan.newDirs = append(r.plan.newDirs, version{name: r.repo})
	}
}

func (r *route) fill(host *git.Repo, run git.Runner, tips []git.ID) error {
	if err := r.q.Send(run, tips, r.ours.Tips()); err != nil {
		return err
	}
	return r.plan.copyLargeFiles(path.Join(r.repo, ".git/lfs/objects"), filepath.Join(host.Common, "lfs/objects"))
}

// copyLargeFiles brings the session's new objects of Git LFS, each if it is what its name says.
func (c *Changes) copyLargeFiles(from, to string) error {
	dir, _, err := c.upper.lookUp(from)
	if err != nil || !dir.isDir() {
		return err
	}
	names, err := fs.Glob(c.upper.FS(), escapeGlob.Replace(dir.path())+"/??/??/*")
	for _, name := range names {
		id := path.Base(name)
		if v, _, _ := c.upper.lookUp(from + name[len(dir.path()):]); v.exists() && v.mode.IsRegular() && len(id) == 64 && strings.Trim(id, "0123456789abcdef") == "" {
			err = errors.Join(err, copyLargeFile(v, filepath.Join(to, id[:2], id[2:4], id)))
		}
	}
	return err
}

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

func copyLargeFile(v version, name string) error {
	if _, err := os.Lstat(name); err == nil {
		return nil
	} else if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	from, err := v.open()
	if err != nil {
		return err
	}
	defer from.Close()
	temp, err := os.CreateTemp(filepath.Dir(name), "new-")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name()) //nolint:errcheck // it is mostly renamed by then
	id, _, err := content.Sum(temp, io.LimitReader(from, v.size))
	if err = errors.Join(err, temp.Chmod(0o644), temp.Sync(), temp.Close()); err != nil || string(id) != filepath.Base(name) {
		return err
	}
	return os.Rename(temp.Name(), name)
}

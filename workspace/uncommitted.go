package workspace

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/oxpen/oxpen/workspace/internal/git"
)

// discardedWork names the edits that delete an untracked file of the user's, or put a changed one back as it
// is committed. An agent's `git stash` or `git clean` does that, and nothing else would say so.
func (p *plan) discardedWork() []string {
	edits := slices.DeleteFunc(paired(p.merge.edits), func(e Change) bool {
		_, own := p.session.rec.Applied[e.Path]
		return own || e.from != "" || e.ignored || !e.before.exists()
	})
	return p.session.askGit("HEAD:", edits, func(e Change, committed git.ID, before, after func() git.ID) bool {
		return committed == "" && !e.after.exists() || committed != "" && e.after.exists() && after() == committed && before() != committed
	})
}

// stillStaged names the undone edits whose applied state the user has put in the index.
func (s *Session) stillStaged(edits []Change) []string {
	return s.askGit(":0:", edits, func(e Change, staged git.ID, before, after func() git.ID) bool {
		return e.before.exists() && staged == before() && staged != after()
	})
}

// askGit names the edits that pick chooses, given what prefix and their path name in git. It is only for warnings, and never fails.
func (s *Session) askGit(prefix string, edits []Change, pick func(e Change, id git.ID, before, after func() git.ID) bool) (names []string) {
	byRepo := map[string][]Change{}
	for _, e := range edits {
		if repo, ok := s.rec.repoOf(e.Path); ok && !strings.ContainsAny(e.Path, "\r\n") {
			byRepo[repo] = append(byRepo[repo], e)
		}
	}
	for _, repo := range sortedKeys(byRepo) {
		var wanted []string
		for _, e := range byRepo[repo] {
			wanted = append(wanted, prefix+strings.TrimPrefix(e.Path, repo+"/"))
		}
		ids, err := git.Reader(filepath.Join(s.rec.Root, repo)).Resolve(wanted)
		for i, e := range byRepo[repo] {
			file := e.file()
			file.SHA256 = ids[i].SHA256()
			before := func() git.ID { id, _ := file.ObjectID(file.Old); return git.ID(id) }
			after := func() git.ID { id, _ := file.ObjectID(file.New); return git.ID(id) }
			if err == nil && pick(e, ids[i], before, after) {
				names = append(names, e.Path)
			}
		}
	}
	slices.Sort(names)
	return names
}

package workspace

import (
	"path"
	"path/filepath"

	"github.com/oxpen/oxpen/internal/redact"
	"github.com/oxpen/oxpen/workspace/internal/git"
)

// A Treatment is what rules make of a path.
type Treatment uint8

// A path that is Shown would be hidden by default.
const (
	Untouched Treatment = iota
	Hidden
	HiddenByDefault
	Protected
	Shown
)

// Treat says what becomes of a path from the checkout's root, and by which pattern. The path need not exist.
// With no root, it counts as untracked.
func (r Rules) Treat(root, name string, dir bool) (t Treatment, pattern string) {
	first := func(patterns []string) string {
		for i := range patterns {
			if covers(patterns[i:i+1], name, dir) {
				return patterns[i]
			}
		}
		return ""
	}
	secret := !dir && redact.SecretName(path.Base(name)) && !isTracked(root, name)
	switch {
	case first(r.Hide) != "":
		return Hidden, first(r.Hide)
	case secret && first(r.Show) == "":
		return HiddenByDefault, ""
	case first(r.Protect) != "":
		return Protected, first(r.Protect)
	case secret:
		return Shown, first(r.Show)
	}
	return Untouched, ""
}

// isTracked asks the innermost repository that holds name.
func isTracked(root, name string) bool {
	for dir := path.Dir(name); root != ""; dir = path.Dir(dir) {
		if git.Present(filepath.Join(root, dir)) {
			var at place
			return (&scan{root: root}).enterRepo(dir, &at) == nil && at.repo.tracks(name, false)
		} else if dir == "." {
			break
		}
	}
	return false
}

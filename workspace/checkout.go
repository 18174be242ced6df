package workspace

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/workspace/internal/git"
)

// RootOf returns the top of the repository that holds dir, or else dir itself.
// A repository at or above home holds dotfiles, and does not count.
// Both paths must be absolute and free of links.
func RootOf(dir, home string) string {
	for top := dir; !disk.Within(home, top); top = filepath.Dir(top) {
		if git.Present(top) {
			return top
		}
	}
	return dir
}

// CheckRoot refuses a root that would give a session far more than a project.
// own lists oxpen's own folders.
func CheckRoot(root, home string, own []string) error {
	const elsewhere = "change to a project's folder and run oxpen there"
	system := []string{"/bin", "/boot", "/etc", "/home", "/lib", "/lib64", "/nix", "/opt", "/run", "/sbin", "/tmp", "/usr", "/var", "/var/tmp"}
	switch {
	case root == "/":
		return hint.With(fmt.Errorf("%s cannot be a workspace: the sandbox would see the whole machine", root), elsewhere)
	case root == home:
		return hint.With(fmt.Errorf("your home directory, %s, cannot be a workspace: the sandbox would see all your files", root), elsewhere)
	case disk.Within(home, root):
		return hint.With(fmt.Errorf("%s cannot be a workspace: it holds your home directory", root), elsewhere)
	case slices.Contains(system, root) || disk.Within(root, "/proc") || disk.Within(root, "/sys") || root == "/dev":
		return hint.With(fmt.Errorf("%s cannot be a workspace: it belongs to the system", root), elsewhere)
	}
	for _, dir := range own {
		if disk.Within(dir, root) || disk.Within(root, dir) {
			return hint.With(fmt.Errorf("%s cannot be a workspace: it overlaps oxpen's own folder %s", root, dir),
				elsewhere+", or point XDG_STATE_HOME and XDG_CONFIG_HOME outside this one")
		}
	}
	return nil
}

package hostview

import (
	"path/filepath"
	"slices"
	"strings"
)

// hostOnly are the variables that name a program, a version or a folder of the host's, which a VM lacks.
var hostOnly = slices.Concat(certificateVariables, []string{
	"SHELL", "EDITOR", "VISUAL", "PAGER", "TZDIR", "LOCALE_ARCHIVE", "TERMINFO_DIRS", "GOROOT", "GOOS", "GOARCH",
	"CC", "CXX", "PKG_CONFIG_PATH", "JAVA_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "VIRTUAL_ENV", "CONDA_PREFIX",
	"PYENV_ROOT", "PYENV_VERSION", "RBENV_ROOT", "RBENV_VERSION", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "VOLTA_HOME", "PNPM_HOME",
})

// commonTerminals are in Debian's ncurses-base, which nearly every image has.
var commonTerminals = []string{"dumb", "linux", "vt100", "vt220", "xterm", "xterm-256color", "screen", "screen-256color", "tmux", "tmux-256color"}

// forVM returns the host's variables as they make sense in a VM.
func forVM(vars map[string]string) map[string]string {
	fitted := map[string]string{}
	for name, value := range vars {
		switch {
		case slices.Contains(hostOnly, name):
		case name == "TERM" && !slices.Contains(commonTerminals, value):
			fitted[name] = "xterm-256color"
		case (name == "LANG" || strings.HasPrefix(name, "LC_") && name != "LC_TERMINAL") && !slices.Contains([]string{"", "C", "POSIX"}, value):
			fitted[name] = "C.UTF-8" // an image has no other locale, and its programs complain of that
		default:
			fitted[name] = value
		}
	}
	return fitted
}

// passable returns the host's variables that may reach the sandbox unasked, if they are on the list.
func (v *View) passable() map[string]string {
	if v.host.VM {
		return forVM(parseVariables(v.host.Env))
	}
	return parseVariables(v.host.Env)
}

// homePath is all of PATH in a VM, but for the image's folders, which the backend adds.
func (v *View) homePath() string {
	var dirs []string
	for _, name := range installTargets {
		dirs = append(dirs, filepath.Join(v.host.Home, name))
	}
	return strings.Join(dirs, ":")
}

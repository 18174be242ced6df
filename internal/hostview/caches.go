package hostview

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/sandbox"
)

// A place is a folder that a variable can move. Without one, it lies within another place, or the home.
type place struct {
	variable     string
	parent, name string
	// caches are its parts that are shown, warm and writable. Credentials lie beside them.
	caches []string
}

// places lists parents before their children.
var places = []place{
	{"XDG_CACHE_HOME", "", ".cache", []string{"yarn", "ms-playwright", "node-gyp", "node/corepack", "pnpm", "deno", "ccache"}},
	{"GOCACHE", "XDG_CACHE_HOME", "go-build", []string{"."}},
	{"PIP_CACHE_DIR", "XDG_CACHE_HOME", "pip", []string{"."}},
	{"UV_CACHE_DIR", "XDG_CACHE_HOME", "uv", []string{"."}},
	{"GOPATH", "", "go", nil},
	{"GOMODCACHE", "GOPATH", "pkg/mod", []string{"."}},
	{"npm_config_cache", "", ".npm", []string{"_cacache"}},
	{"CARGO_HOME", "", ".cargo", []string{"registry", "git"}},
	{"GRADLE_USER_HOME", "", ".gradle", []string{"caches", "wrapper"}},
	{"", "", ".", []string{".m2/repository", ".local/share/pnpm/store", ".yarn/berry/cache", ".bun/install/cache", ".nuget/packages"}},
}

func (v *View) showCaches() {
	found := map[string]string{"": v.host.Home}
	for _, p := range places {
		dir := filepath.Join(found[p.parent], p.name)
		if moved, ok := v.moved(p.variable); ok {
			dir = moved
		}
		found[p.variable] = dir
		for _, name := range p.caches {
			v.showWritable(filepath.Join(dir, name))
		}
	}
}

// moved passes on a variable that names a place, and sees that the sandbox can write there.
// Caches keep their host paths because compilers put those in their keys.
func (v *View) moved(variable string) (dir string, ok bool) {
	list := filepath.SplitList(v.vars[variable])
	if len(list) == 0 {
		return "", false
	}
	dir = filepath.Clean(list[0])
	if target, ok := v.follow(dir); ok {
		holds := func(m sandbox.Mount) bool { return disk.Within(m.Path, target) && m.Path != target }
		if outside := !private(v.over(target)); v.offLimits(target) || outside && (slices.Contains(system, target) || slices.ContainsFunc(v.mounts, holds)) {
			return "", false
		} else if outside {
			v.add(sandbox.Mount{Kind: sandbox.Writable, Path: target, Optional: true})
		}
	} else if !disk.Within(dir, v.host.Home) && !disk.Within(dir, v.host.Root) {
		return "", false
	}
	v.locations[variable] = list[0]
	return dir, true
}

// showWritable shows a folder through an overlay that is the session's own.
func (v *View) showWritable(name string) {
	dir, ok := v.follow(name)
	if !ok || v.offLimits(dir) || disk.Within(v.host.Root, dir) || v.over(dir).Kind == sandbox.Overlay {
		return
	}
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		v.add(sandbox.Mount{Kind: sandbox.Overlay, Path: dir, Lower: []string{dir}, Optional: true})
	}
}

package session

import (
	"os"
	"path/filepath"

	"github.com/oxpen/oxpen/internal/toolchains"
	"github.com/oxpen/oxpen/policy"
)

// loadToolchains returns the lowest layers, and the NAME=VALUE pairs that their secrets take as from = "env:NAME".
func (r *run) loadToolchains(above *policy.Policy) (layers []*policy.Layer, sources []string) {
	found := toolchains.Load(toolchains.Host{
		Home: r.Places.Home, Root: r.root, Dir: r.dir, Cache: filepath.Join(r.Places.State, "registries"), Env: os.Environ(),
	}, above)
	for _, problem := range found.Problems {
		r.Notice(problem.Error(), "allow the registry's host yourself, or set network.registries = false in "+r.Places.UserPolicy())
	}
	return found.Layers, found.Sources
}

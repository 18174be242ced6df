package hostview

import (
	"path/filepath"
	"slices"
	"strings"
)

// Registries returns the settings, as NAME=VALUE, that tell npm and Go in this view where to download. They hold no token.
func (v *View) Registries() []string {
	lines := func(name string) []string {
		return strings.Split(string(v.files[filepath.Join(v.host.Home, name)]), "\n")
	}
	return slices.DeleteFunc(slices.Concat(lines(".npmrc"), lines(".config/go/env"), v.Env), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		return !slices.Contains([]string{"goproxy", "gosumdb", "registry", "npm_config_registry"}, name) && !strings.HasSuffix(name, ":registry")
	})
}

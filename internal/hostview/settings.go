package hostview

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/oxpen/oxpen/internal/redact"
)

func configHome(vars map[string]string, home string) string {
	return cmp.Or(vars["XDG_CONFIG_HOME"], filepath.Join(home, ".config"))
}

func goEnvFile(vars map[string]string, home string) string {
	if runtime.GOOS == "darwin" {
		return cmp.Or(vars["GOENV"], filepath.Join(home, "Library/Application Support/go/env"))
	}
	return cmp.Or(vars["GOENV"], filepath.Join(configHome(vars, home), "go/env"))
}

// seedSettings tells package managers which registry the user has, and nothing else from their files.
func (v *View) seedSettings() {
	home := v.host.Home
	cargo := cmp.Or(v.locations["CARGO_HOME"], filepath.Join(home, ".cargo"))
	pipKeys := []string{"index-url", "extra-index-url", "trusted-host"}
	goKeys, cargoFrom := goVariables, cargo
	if v.host.VM {
		cargoFrom = cmp.Or(v.vars["CARGO_HOME"], cargo)
		goKeys = slices.DeleteFunc(slices.Clone(goKeys), func(name string) bool { return slices.Contains(hostOnly, name) })
	}
	for _, s := range []struct {
		from, to string
		keys     []string
	}{
		{goEnvFile(v.vars, home), home + "/.config/go/env", goKeys},
		{home + "/.npmrc", home + "/.npmrc", []string{"registry"}},
		{configHome(v.vars, home) + "/pip/pip.conf", home + "/.config/pip/pip.conf", pipKeys},
		{home + "/Library/Application Support/pip/pip.conf", home + "/.config/pip/pip.conf", pipKeys},
		{home + "/.pip/pip.conf", home + "/.pip/pip.conf", pipKeys},
		{cargoFrom + "/config.toml", cargo + "/config.toml", []string{"replace-with", "registry", "index"}},
	} {
		if data, err := os.ReadFile(s.from); err == nil {
			if kept := keepSettings(string(data), s.keys); kept != "" {
				v.files[s.to] = []byte(kept)
			}
		}
	}
}

// presetFiles are the variables in which toolchain presets give settings that no variable can carry.
// A token in one is a reference to its placeholder's variable.
var presetFiles = map[string]string{"OXPEN_SEED_NPMRC": ".npmrc", "OXPEN_SEED_MAVEN": ".m2/settings.xml"}

// seedFromPresets moves those from env to the ends of their files, where a setting outranks an earlier one.
func (v *View) seedFromPresets(env map[string]string) {
	for variable, name := range presetFiles {
		file := filepath.Join(v.host.Home, name)
		for line := range strings.Lines(env[variable]) {
			if !strings.Contains("\n"+string(v.files[file]), "\n"+line) {
				v.files[file] = append(v.files[file], line...)
			}
		}
		delete(env, variable)
	}
}

// keepSettings returns the lines of an INI-like file that set one of keys, under their section headings.
func keepSettings(file string, keys []string) string {
	var kept strings.Builder
	heading := ""
	for line := range strings.Lines(strings.TrimPrefix(file, "\ufeff")) {
		line = strings.TrimSpace(line)
		key, _, isSetting := strings.Cut(line, "=")
		if scope, rest, ok := strings.Cut(key, ":"); ok && strings.HasPrefix(scope, "@") {
			key = rest // npm's @scope:registry
		}
		if !isSetting && strings.HasPrefix(line, "[") {
			heading = line + "\n"
		} else if isSetting && slices.Contains(keys, strings.TrimSpace(key)) {
			kept.WriteString(heading + redact.WithoutUserinfo(line) + "\n")
			heading = ""
		}
	}
	return kept.String()
}

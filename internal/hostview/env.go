package hostview

import (
	"cmp"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/oxpen/oxpen/internal/redact"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
)

var certificateVariables = []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}

var goVariables = []string{
	"GOROOT", "GOFLAGS", "GOPROXY", "GONOPROXY", "GOPRIVATE", "GOSUMDB", "GONOSUMDB", "GOINSECURE", "GOTOOLCHAIN",
	"GOEXPERIMENT", "GOOS", "GOARCH", "GO111MODULE", "CGO_ENABLED",
}

// passed are the variables that reach the sandbox unasked, less any password in a URL.
// Proxy settings are not among them: the gateway needs none.
var passed = slices.Concat(certificateVariables, goVariables, []string{
	"HOME", "USER", "LOGNAME", "SHELL", "TZ", "TZDIR", "LANG", "LANGUAGE", "LOCALE_ARCHIVE",
	// Not LC_*: people use that prefix to carry anything through ssh.
	"LC_ALL", "LC_CTYPE", "LC_COLLATE", "LC_MESSAGES", "LC_NUMERIC", "LC_TIME", "LC_MONETARY", "LC_TERMINAL",
	"TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TERMINFO_DIRS", "COLORTERM", "COLORFGBG", "COLUMNS", "LINES",
	"NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "LS_COLORS", "EDITOR", "VISUAL", "PAGER", "LESS",
	"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
	"CC", "CXX", "PKG_CONFIG_PATH", "JAVA_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "VIRTUAL_ENV", "CONDA_PREFIX",
	"PYENV_ROOT", "PYENV_VERSION", "RBENV_ROOT", "RBENV_VERSION", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "VOLTA_HOME", "PNPM_HOME",
	"npm_config_registry", "NPM_CONFIG_REGISTRY", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "UV_INDEX_URL", "UV_DEFAULT_INDEX",
})

func parseVariables(lines []string) map[string]string {
	vars := map[string]string{}
	for _, line := range lines {
		if name, value, ok := strings.Cut(line, "="); ok && name != "" {
			vars[name] = value
		}
	}
	return vars
}

// variables adds to the environment the places that `go env -w` has moved.
func variables(host Host) map[string]string {
	vars := parseVariables(host.Env)
	data, _ := os.ReadFile(goEnvFile(vars, host.Home)) // most users have none
	saved := parseVariables(strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' }))
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOPATH"} {
		if vars[name] == "" && saved[name] != "" {
			vars[name] = saved[name]
		}
	}
	if upper := vars["NPM_CONFIG_CACHE"]; upper != "" {
		vars["npm_config_cache"] = cmp.Or(vars["npm_config_cache"], upper)
	}
	return vars
}

func (v *View) environment(rules policy.Env) []string {
	env := map[string]string{"HOME": v.host.Home, "PATH": cmp.Or(v.vars["PATH"], "/usr/local/bin:/usr/bin:/bin")}
	if v.host.VM {
		env["PATH"] = v.homePath()
	}
	maps.Copy(env, v.locations)
	passable := v.passable()
	for name, value := range parseVariables(v.host.Env) {
		if slices.ContainsFunc(rules.Pass, func(e policy.Entry) bool { ok, _ := path.Match(e.Value, name); return ok }) {
			env[name] = value
		} else if value, ok := passable[name]; ok && slices.Contains(passed, name) {
			env[name] = redact.WithoutUserinfo(value)
		}
	}
	maps.Copy(env, rules.Set)
	v.seedFromPresets(env)
	env["PATH"] = sandbox.BinDir + ":" + env["PATH"]
	// The session sets these.
	delete(env, "PWD")
	delete(env, "OXPEN_SESSION")
	var list []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}

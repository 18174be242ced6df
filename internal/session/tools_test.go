package session

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/oxpen/oxpen/internal/toolchains"
	"github.com/oxpen/oxpen/policy"
)

func TestLayerIsNamedByItsRegistries(t *testing.T) {
	home, root := t.TempDir(), t.TempDir()
	name := func(npmrc, goEnv string, env ...string) string {
		t.Helper()
		if err := errors.Join(os.WriteFile(filepath.Join(home, ".npmrc"), []byte(npmrc), 0o600), os.WriteFile(filepath.Join(home, "go.env"), []byte(goEnv), 0o600)); err != nil {
			t.Fatal(err)
		}
		host := toolchains.Host{Home: home, Root: root, Dir: root, Env: append(env, "GOENV="+filepath.Join(home, "go.env"))}
		step := toolchains.Plan(host, policy.Merge(), toolchains.Agent{Program: "agent", Package: "agent"}, []string{"npm"})[0]
		settings, err := registriesOf(host, step, policy.Merge())
		if err != nil {
			t.Fatal(err)
		}
		return fmt.Sprint(settings)
	}
	const npmrc, goEnv = "registry=https://npm.test/a/\n", "GOPROXY=https://go.test\n"
	usual := name(npmrc, goEnv)
	for _, other := range []string{
		name("registry=https://npm.test/b/", goEnv), name(npmrc+"@scope:registry=https://scope.test/", goEnv), name(npmrc, goEnv, "npm_config_registry=https://other.test"),
		name(npmrc, "GOPROXY=https://other.test"), name(npmrc, goEnv, "GOPROXY=https://other.test"), name(npmrc, goEnv, "GOSUMDB=sum.test+key"),
	} {
		if other == usual {
			t.Errorf("another registry also gives %s", usual)
		}
	}
	if got := name(npmrc+"//npm.test/a/:_authToken=made-up-token", "GOPROXY=https://user:made-up-token@go.test"); got != usual {
		t.Errorf("with tokens it is %s, want %s", got, usual)
	}
}

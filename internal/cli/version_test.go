package cli

import (
	"runtime"
	"runtime/debug"
	"testing"
)

func TestTheCommitFollowsTheVersionAndPlatform(t *testing.T) {
	const platform = " " + runtime.GOOS + "/" + runtime.GOARCH
	stamp := []debug.BuildSetting{{Key: "vcs", Value: "git"}, {Key: "vcs.revision", Value: "abc123"}}
	for want, info := range map[string]*debug.BuildInfo{
		"(devel)" + platform:                         {},
		"v1.2.3" + platform:                          {Main: debug.Module{Version: "v1.2.3"}},
		"v1.2.3+dirty" + platform + " commit abc123": {Main: debug.Module{Version: "v1.2.3+dirty"}, Settings: stamp},
	} {
		if got := versionOf(info); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

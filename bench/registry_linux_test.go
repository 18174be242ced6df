package bench

import (
	"testing"

	"github.com/oxpen/oxpen/internal/harness"
)

// The baseline is oxpen in a repository with no manifest. Any HTTP rule costs a run its authority for TLS,
// so a baseline with one shows what the presets themselves take.
func BenchmarkStartWithToolchainPresets(b *testing.B) {
	start := func(b *testing.B, files, policy string) func() float64 {
		b.Helper()
		w := harness.NewWorld(b, "npm", "go")
		w.Write("home/.config/oxpen/policy.toml", policy)
		w.Shell("touch " + files + " && git add . && git commit -qm files && oxpen run -- true")
		return timed(b, w, "oxpen", "run", "--", "true")
	}
	for name, policy := range map[string]string{"NoRule": "", "OneRule": `network.rule = [{ host = "a.test", verdict = "allow" }]`} {
		b.Run(name, func(b *testing.B) { compare(b, "ms", start(b, "package.json go.mod", ""), start(b, "a b", policy)) })
	}
}

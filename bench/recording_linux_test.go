package bench

import (
	"fmt"
	"testing"

	"github.com/oxpen/oxpen/internal/harness"
)

// The baseline is the same command with history.record_terminal off.
func BenchmarkRecording(b *testing.B) {
	for _, c := range []struct{ name, script string }{
		{"OneLine", `oxpen run -q --policy "$0" -- echo hello | cat`},
		{"1GBThroughAPipe", fmt.Sprintf(`oxpen run -q --policy "$0" -- sh -c 'yes "$0" | head -c %d' "$1" | cat`, sized(1e9, 1e6))},
		{"20MBOnATerminal", fmt.Sprintf(`script -qec "oxpen run -q --policy $0 -- sh -c 'yes $1 | head -c %d'" /dev/null`, sized(20e6, 1e5))},
	} {
		b.Run(c.name, func(b *testing.B) {
			const line = "compiling one more file of the project, as a long build says it does"
			w := harness.NewWorld(b, "script")
			w.Write("on.toml", "")
			w.Write("off.toml", "history.record_terminal = false")
			compare(b, "ms", timed(b, w, "sh", "-ec", c.script, "../on.toml", line), timed(b, w, "sh", "-ec", c.script, "../off.toml", line))
		})
	}
}

package bench

import (
	"fmt"
	"testing"

	"github.com/oxpen/oxpen/internal/harness"
)

// Each open waits for the supervisor. The baseline is oxpen without history.file_access.
func Benchmark20000WatchedOpens(b *testing.B) {
	opens := func(policy string) func() float64 {
		w := harness.NewWorld(b)
		w.Write("home/.config/oxpen/policy.toml", policy)
		return timed(b, w, "oxpen", "run", "--", "sh", "-c", fmt.Sprintf("for i in $(seq %d); do : < README; done", sized(20_000, 200)))
	}
	compare(b, "ms", opens("history.file_access = true"), opens(""))
}

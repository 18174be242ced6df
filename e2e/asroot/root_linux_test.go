package asroot

import (
	"os"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(harness.Root, func() { os.Exit(m.Run()) }) }

func TestRootWorksAsAnyUser(t *testing.T) {
	w := harness.NewWorld(t)
	if got := w.Run("oxpen", "run", "--", "sh", "-ec", "id -u; echo more >> README; git commit -qam more"); got != "1000\n" {
		t.Errorf("the uid inside is %q", got)
	}
	if got := w.Shell("oxpen apply; cat README"); got != "M\tREADME\nhello\nmore\n" {
		t.Errorf("after apply: %q", got)
	}
}

func TestRootHasNoPowerOverTheHost(t *testing.T) {
	w := harness.NewWorld(t)
	// Each line only asks, so that a fault here changes nothing.
	got := w.Run("oxpen", "run", "--", "sh", "-c", `
		for f in /etc /usr /proc/sys/kernel/core_pattern /proc/sysrq-trigger /sys/kernel README; do test -w $f && echo writes $f; done
		for f in /etc/shadow /etc/passwd; do test -r $f -a -s $f && echo reads $f; done; true`)
	if got != "writes README\nreads /etc/passwd\n" {
		t.Errorf("inside, root %s", got)
	}
}

func TestRootCannotNest(t *testing.T) {
	w := harness.NewWorld(t)
	w.Write("nested.toml", "sandbox.nested = true")
	if got := w.Shell("oxpen run --policy ../nested.toml -- echo ran 2>&1 || echo $?"); !strings.Contains(got, "started by root") || !strings.HasSuffix(got, "\n125\n") {
		t.Errorf("got %q", got)
	}
}

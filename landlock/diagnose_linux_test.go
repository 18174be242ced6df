package landlock

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/hint"
)

func TestEachCauseHasItsFix(t *testing.T) {
	with := func(name, value string) func(string) string {
		return func(asked string) string { return map[string]string{name: value}[asked] }
	}
	for want, err := range map[string]error{
		"lsm=landlock":                  explainLandlock(0, unix.EOPNOTSUPP),
		"CONFIG_SECURITY_LANDLOCK":      explainLandlock(0, unix.ENOSYS),
		"Linux 6.2":                     explainLandlock(2, nil),
		"user.max_net_namespaces=15000": explainNamespaces(unix.ENOSPC, with("user.max_net_namespaces", "0")),
		"unprivileged_userns_clone=1":   explainNamespaces(unix.EPERM, with("kernel.unprivileged_userns_clone", "0")),
		"apparmor_parser":               explainNamespaces(unix.EPERM, with("kernel.apparmor_restrict_unprivileged_userns", "1")),
		"container":                     explainNamespaces(unix.EPERM, with("", "")),
		"2 or lower":                    checkTracing(with("kernel.yama.ptrace_scope", "3")),
	} {
		if !strings.Contains(hint.Of(err), want) {
			t.Errorf("%v has the fix %q, want %q in it", err, hint.Of(err), want)
		}
	}
	if a, b := explainLandlock(3, nil), checkTracing(with("kernel.yama.ptrace_scope", "2")); a != nil || b != nil {
		t.Errorf("a kernel that will do is refused: %v, %v", a, b)
	}
}

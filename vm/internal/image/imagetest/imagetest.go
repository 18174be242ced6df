// Package imagetest gives tests a guest to boot, from the files that .ci/vm-fixtures makes.
package imagetest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/oxpen/oxpen/vm/internal/image"
)

// Files returns a kernel's package, and an archive of a root's contents. It skips the test if they are missing.
func Files(tb testing.TB, arch image.Arch) (kernel, root string) {
	tb.Helper()
	dir := filepath.Join(cmp.Or(os.Getenv("OXPEN_CI_TOOLS"), "/var/tmp/oxpen-ci"), "vm")
	if _, err := os.Stat(filepath.Join(dir, "stamp")); err != nil {
		tb.Skipf("needs `.ci/vm-fixtures %s`", dir)
	}
	return filepath.Join(dir, fmt.Sprintf("kernel-%s.deb", arch)), filepath.Join(dir, fmt.Sprintf("root-%s.tar", arch))
}

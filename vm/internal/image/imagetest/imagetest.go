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

// Prepare does what `oxpen vm prepare` does with those files, in a cache at dir.
func Prepare(tb testing.TB, dir string, arch image.Arch) *image.Cache {
	tb.Helper()
	kernel, root := Files(tb, arch)
	c := &image.Cache{Dir: dir, Arch: arch}
	if _, err := c.UseKernel(tb.Context(), kernel); err != nil {
		tb.Fatal(err)
	}
	if _, err := c.UseRoot(tb.Context(), root); err != nil {
		tb.Fatal(err)
	}
	return c
}

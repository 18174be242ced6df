package hostview

import (
	"slices"

	"github.com/oxpen/oxpen/internal/disk"
)

// IsSystem reports whether a path lies in a folder that every sandbox sees.
func IsSystem(name string) bool {
	return slices.ContainsFunc(slices.Concat(system, addOns), func(dir string) bool { return disk.Within(name, dir) })
}

package workspace

import "slices"

// HiddenBy returns the index in Hide of the first pattern that covers a hidden path, or -1.
func (r Rules) HiddenBy(name string) int {
	return slices.IndexFunc(r.Hide, func(pattern string) bool { return covers([]string{pattern}, name, true) })
}

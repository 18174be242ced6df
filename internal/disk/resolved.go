package disk

import "path/filepath"

// Resolved follows the links in as much of an absolute name as exists.
func Resolved(name string) string {
	name = filepath.Clean(name)
	if target, err := filepath.EvalSymlinks(name); err == nil {
		return target
	} else if name == filepath.Dir(name) {
		return name
	}
	return filepath.Join(Resolved(filepath.Dir(name)), filepath.Base(name))
}

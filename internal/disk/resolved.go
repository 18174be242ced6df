package disk

import (
	"os"
	"path/filepath"
	"slices"
)

// DataVolume is where macOS shows all of the user's files a second time.
const DataVolume = "/System/Volumes/Data"

// Resolved follows the links in as much of an absolute name as exists.
func Resolved(name string) string {
	name = filepath.Clean(name)
	if target, err := Real(name); err == nil {
		return target
	} else if name == filepath.Dir(name) {
		return name
	}
	return filepath.Join(Resolved(filepath.Dir(name)), filepath.Base(name))
}

// Real returns the one name of a file by which [Within] can judge it: with no link, and [Spelled].
func Real(name string) (string, error) {
	target, err := filepath.EvalSymlinks(name)
	if err != nil {
		return "", err
	}
	return Spelled(target), nil
}

// Spelled returns an absolute name as the disk has it, and follows no link at its end. On macOS
// ~/library is ~/Library, and /System/Volumes/Data/Users is /Users, though neither is a link.
func Spelled(name string) string { return spelled(name) }

// asListed returns a folder's entry for a name that it finds in another case or Unicode form.
func asListed(dir, name string) string {
	f, err := os.Open(dir)
	if err != nil {
		return name
	}
	defer f.Close()
	names, _ := f.Readdirnames(0) // then the name stays
	if i := slices.IndexFunc(names, func(listed string) bool { return Fold(listed) == Fold(name) }); i >= 0 && !slices.Contains(names, name) {
		return names[i]
	}
	return name
}

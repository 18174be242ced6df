package control

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
)

// maxAddress is about what a socket's address holds.
const maxAddress = 100

// A shortcut gives a folder a short name, until done is called.
type shortcut func(dir string) (name string, done func(), err error)

// at calls f with a name for the socket in dir.
func at[T any](dir string, f func(*net.UnixAddr) (T, error)) (result T, err error) {
	if len(filepath.Join(dir, socketName)) > maxAddress {
		short, done, err := shorten(dir)
		if err != nil {
			return result, err
		}
		defer done()
		dir = short
	}
	return f(&net.UnixAddr{Net: "unix", Name: filepath.Join(dir, socketName)})
}

var shorten shortcut = func(dir string) (string, func(), error) {
	if runtime.GOOS == "linux" {
		return byDescriptor(dir)
	}
	return byLink(dir)
}

func byDescriptor(dir string) (string, func(), error) {
	folder, err := os.Open(dir)
	return fmt.Sprintf("/proc/self/fd/%d", folder.Fd()), func() { folder.Close() }, err
}

// byLink is for macOS, whose /dev/fd leads into no folder, and where every session's name is too long.
// The link is in a new folder of the user's alone, so nobody else can turn it elsewhere.
func byLink(dir string) (string, func(), error) {
	const link = "s"
	temp := os.TempDir()
	if len(filepath.Join(temp, "oxpen-4294967295", link, socketName)) > maxAddress {
		temp = "/tmp"
	}
	private, err := os.MkdirTemp(temp, "oxpen-")
	if err != nil {
		return "", nil, fmt.Errorf("making a short name for the socket: %v", err) //nolint:errorlint // it must not pass for a session that has ended
	}
	name := filepath.Join(private, link)
	done := func() { _, _ = os.Remove(name), os.Remove(private) } // the system clears what stays
	if err := os.Symlink(dir, name); err != nil {
		done()
		return "", nil, err
	}
	return name, done, nil
}

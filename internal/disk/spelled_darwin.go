package disk

import (
	"os"
	"path/filepath"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// spelled asks the kernel only about folders: of a file with hard links it may give any name.
func spelled(name string) string {
	if name == "/" || !filepath.IsAbs(name) {
		return name
	} else if path, ok := folderPath(name); ok {
		return path
	}
	dir, base := spelled(filepath.Dir(name)), filepath.Base(name)
	if _, err := os.Lstat(name); err == nil {
		base = asListed(dir, base)
	}
	return filepath.Join(dir, base)
}

func folderPath(name string) (string, bool) {
	fd, err := unix.Open(name, unix.O_EVTONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", false
	}
	defer unix.Close(fd)
	path := new([unix.PathMax]byte)
	var pinned runtime.Pinner // the call takes its address as a number
	pinned.Pin(path)
	defer pinned.Unpin()
	_, err = unix.FcntlInt(uintptr(fd), unix.F_GETPATH, int(uintptr(unsafe.Pointer(path))))
	return unix.ByteSliceToString(path[:]), err == nil
}

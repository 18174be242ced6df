package mirror

import (
	"os"

	"golang.org/x/sys/unix"
)

// noticeWrites starts a file's writeback. A write through a mapping sets the file's time only if the page was clean.
func noticeWrites(f *os.File) {
	_ = unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WAIT_BEFORE|unix.SYNC_FILE_RANGE_WRITE) // the read meets a failure
}

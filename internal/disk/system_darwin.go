package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Share makes name a clone of a file, with its mode and times, if both are on one APFS volume.
func Share(from *os.File, name string) bool {
	var st unix.Stat_t
	// A clone inherits the flags, and one that is locked could be neither changed nor removed.
	if unix.Fstat(int(from.Fd()), &st) != nil || st.Flags&(unix.UF_IMMUTABLE|unix.UF_APPEND|unix.SF_IMMUTABLE|unix.SF_APPEND) != 0 || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return false
	}
	return unix.Fclonefileat(int(from.Fd()), unix.AT_FDCWD, name, unix.CLONE_NOOWNERCOPY) == nil
}

// SyncVolume waits until all that was written to f's file system is on the disk.
func SyncVolume(f *os.File) error { return errors.Join(unix.Sync(), f.Sync()) }

// syncOne only hands a file to the drive. os.File.Sync is F_FULLFSYNC, which also empties the
// drive's cache and takes tens of milliseconds, so syncDrive does that once for all.
func syncOne(f *os.File) (err error) {
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Fsync(int(f.Fd()))
	}
	return os.NewSyscallError("fsync", err)
}

func syncDrive(root *os.Root) error { return Sync(root.Open(".")) }

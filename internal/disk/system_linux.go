package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// Share makes name a clone of a file, if that takes a call of its own. Here a copy shares blocks by itself.
func Share(*os.File, string) bool { return false }

// SyncVolume waits until all that was written to f's file system is on the disk.
func SyncVolume(f *os.File) error { return os.NewSyscallError("syncfs", unix.Syncfs(int(f.Fd()))) }

// syncOne is the part of SyncAll that each file needs, and syncDrive the part that they can share.
func syncOne(f *os.File) error { return f.Sync() }

func syncDrive(*os.Root) error { return nil }

package boot

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// LoadModules loads the initramfs's modules, and frees their files. The guest has no modprobe to load any later.
func LoadModules() error {
	files, err := os.ReadDir(ModuleDir)
	if err != nil {
		return err
	}
	for _, file := range files {
		module, err := os.ReadFile(filepath.Join(ModuleDir, file.Name()))
		if err == nil {
			err = unix.InitModule(module, "")
		}
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("loading the module %s: %w", file.Name(), err)
		}
	}
	return os.RemoveAll(ModuleDir)
}

// MountData mounts a disk that image.NewDisk made, and grows its file system to the device's size.
func MountData(device, dir string) error {
	// Without noinit_itable the kernel would fill the host's sparse file with zeros.
	if err := unix.Mount(device, dir, "ext4", unix.MS_NOATIME, "noinit_itable"); err != nil {
		return fmt.Errorf("mounting %s: %w", device, err)
	}
	if err := grow(device, dir); err != nil {
		return errors.Join(fmt.Errorf("growing %s: %w", device, err), unix.Unmount(dir, 0))
	}
	return nil
}

// grow does nothing to a file system that has its device's size.
func grow(device, dir string) error {
	dev, err := os.Open(device)
	if err != nil {
		return err
	}
	defer dev.Close()
	size, err := dev.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	root, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	const (
		blockSize = 4096
		resizeFS  = 0x40086610 // EXT4_IOC_RESIZE_FS, which is _IOW('f', 16, __u64)
	)
	blocks := uint64(size / blockSize)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, root.Fd(), resizeFS, uintptr(unsafe.Pointer(&blocks))); errno != 0 {
		return errno
	}
	return nil
}

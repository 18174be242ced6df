package rootfs

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/sandbox"
)

var (
	// devices hold no data and reach no hardware.
	devices = []string{"null", "zero", "full", "random", "urandom", "tty"}

	deviceLinks = map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd",
		"stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2",
	}
)

// kernelSteps make the file systems that are the sandbox's own.
func (r *Root) kernelSteps() []step {
	return []step{
		{path: "/dev", do: r.dev},
		{path: "/proc", do: r.proc},
		{path: "/sys", optional: true, do: r.sys},
		{path: sandbox.BinDir, do: r.self},
		r.scratch("/tmp"), r.scratch("/dev/shm"),
	}
}

func (r *Root) scratch(dir string) step {
	return step{path: dir, do: func() error {
		r.Writable = append(r.Writable, dir)
		return r.attach(dir)(newFS("tmpfs", writable, "mode=1777"))
	}}
}

func (r *Root) dev() error {
	r.Writable = append(r.Writable, "/dev")
	errs := []error{r.attach("/dev/pts")(newFS("devpts", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NOEXEC, "ptmxmode=0666", "mode=0620"))}
	for _, name := range devices {
		// A device on a read-only mount can be written, but its owner cannot chmod the host's node.
		errs = append(errs, r.attach("/dev/"+name)(clone(unix.AT_FDCWD, "/dev/"+name, unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOSUID)))
	}
	for name, to := range deviceLinks {
		errs = append(errs, r.link("/dev/"+name, to))
	}
	return errors.Join(errs...)
}

func (r *Root) proc() error {
	r.Writable = append(r.Writable, "/proc")
	if err := r.attach("/proc")(newFS("proc", writable|unix.MOUNT_ATTR_NOEXEC)); err != nil {
		return &sandbox.UnsupportedError{
			Cause:  "the sandbox cannot have a /proc of its own, as happens in a container that masks parts of it: " + err.Error(),
			Remedy: "run oxpen outside the container, or start that with `--security-opt systempaths=unconfined`",
		}
	}
	return nil
}

// guardProc is for root, which owns all of /proc and needs no capability to change the kernel's settings there.
func (r *Root) guardProc() error {
	entries, err := os.ReadDir(inside("/proc"))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err == nil || entry.Type() == os.ModeSymlink {
			continue
		}
		info, err := entry.Info()
		if name := "/proc/" + entry.Name(); err == nil && othersMayRead(info.Mode()) {
			err = r.protect(name)
		} else {
			err = r.cover(name, emptyFile)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sys is where runtimes count the CPUs.
func (r *Root) sys() error {
	err := r.attach("/sys")(newFS("sysfs", readOnly|unix.MOUNT_ATTR_NOEXEC))
	if err == nil {
		r.Readable = append(r.Readable, "/sys")
	}
	return err
}

// self puts this program on the sandbox's PATH.
func (r *Root) self() error {
	exe, err := os.Executable()
	if err != nil {
		return err
	}
	return r.attach(sandbox.BinDir + "/oxpen")(clone(unix.AT_FDCWD, exe, readOnly))
}

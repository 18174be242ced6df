package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm/internal/image/boot"
)

// A Backend runs one command at a time. Of a Spec it heeds Command, whose program is an absolute path,
// Env, Dir, HostPorts, pipes for output, the System mounts beneath /run, Ready and Started.
type Backend struct {
	Inner       sandbox.Backend // gives the network, which leads to the gateway
	Root, Layer string          // devices
	Scratch     string          // a folder in which to keep each command's /tmp; by default, in memory
}

// Create implements [sandbox.Backend].
func (b Backend) Create() (sandbox.Sandbox, error) {
	inner, err := b.Inner.Create()
	if err != nil {
		return nil, err
	}
	return box{inner, b}, nil
}

type box struct {
	sandbox.Sandbox
	Backend
}

var errDone = errors.New("the install has run")

// Run returns once the layer is whole on its disk.
func (b box) Run(ctx context.Context, spec sandbox.Spec) (exitCode int, err error) {
	ran := false
	// The inner sandbox is sealed, and is called off before its own command.
	_, innerErr := b.Sandbox.Run(ctx, sandbox.Spec{
		Command: spec.Command, Dir: "/", Home: spec.Home, Mounts: spec.Mounts, HostPorts: spec.HostPorts,
		Ready: func(e sandbox.Endpoints) error {
			network, failure := networkOf(e)
			if failure != nil {
				return failure
			}
			defer unix.Close(network)
			if failure := spec.Ready(e); failure != nil {
				return failure
			}
			ran = true
			exitCode, err = b.asRoot(ctx, spec, network)
			return errDone
		},
	})
	if !ran {
		return 0, innerErr
	}
	return exitCode, err
}

// networkOf opens the namespace in which a sandbox's sockets were made.
func networkOf(e sandbox.Endpoints) (fd int, err error) {
	socket, ok := e.DNS.(syscall.Conn)
	if !ok {
		return 0, errors.New("the sandbox's name server is no socket")
	}
	raw, failure := socket.SyscallConn()
	if failure == nil {
		failure = raw.Control(func(socket uintptr) { fd, err = unix.IoctlRetInt(int(socket), unix.SIOCGSKNS) })
	}
	return fd, errors.Join(failure, os.NewSyscallError("finding the sandbox's network", err))
}

const (
	top   = "/run/install"
	image = top + "/image"
	layer = top + "/layer"
	root  = top + "/root"
)

func (b Backend) asRoot(ctx context.Context, spec sandbox.Spec, network int) (exitCode int, err error) {
	if err := errors.Join(os.MkdirAll(layer, 0o755), boot.MountData(b.Layer, layer)); err != nil {
		return 0, err
	}
	defer func() {
		// Sessions get a disk that they cannot write to, so its journal must be empty.
		_, _ = unix.Unmount(root, unix.MNT_DETACH), unix.Unmount(image, 0) // they may not have been mounted
		if failure := errors.Join(unix.Mount("", layer, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""), unix.Unmount(layer, 0)); failure != nil {
			err = errors.Join(err, fmt.Errorf("closing the layer: %w", failure))
		}
	}()
	scratch := top
	if b.Scratch != "" {
		scratch = b.Scratch
	}
	tmp, err := os.MkdirTemp(scratch, "tmp-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(tmp) //nolint:errcheck // it goes with the machine
	if err := b.assemble(tmp, spec.Mounts); err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, spec.Command[0], spec.Command[1:]...)
	// A namespace of its own ends any service that a package has started.
	cmd.Env, cmd.Dir, cmd.SysProcAttr = spec.Env, spec.Dir, &syscall.SysProcAttr{Chroot: root, Cloneflags: unix.CLONE_NEWPID}
	if pipe := spec.Stdio[1].Pipe; pipe != nil {
		cmd.Stdout = pipe
	}
	if pipe := spec.Stdio[2].Pipe; pipe != nil {
		cmd.Stderr = pipe
	}
	if err := startIn(network, cmd); err != nil {
		return 0, fmt.Errorf("starting the install in the image: %w", err)
	} else if spec.Started != nil {
		spec.Started()
	}
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	} else if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// assemble mounts the root. What is mounted inside it stays out of the layer.
func (b Backend) assemble(tmp string, extra []sandbox.Mount) error {
	if err := errors.Join(os.MkdirAll(layer+"/upper", 0o755), os.MkdirAll(layer+"/work", 0o700), os.Chmod(tmp, os.ModeSticky|0o777)); err != nil {
		return err
	}
	type mount struct {
		source, dir, kind string
		flags             uintptr
		options           string
	}
	mounts := []mount{
		{b.Root, image, "ext4", unix.MS_RDONLY, ""},
		{"overlay", root, "overlay", 0, "lowerdir=" + image + ",upperdir=" + layer + "/upper,workdir=" + layer + "/work"},
		{"tmpfs", root + "/run", "tmpfs", 0, "mode=755"},
		{tmp, root + "/tmp", "", unix.MS_BIND, ""},
	}
	for _, dir := range []string{"/dev", "/proc", "/sys"} {
		mounts = append(mounts, mount{dir, root + dir, "", unix.MS_BIND, ""})
	}
	for _, m := range extra {
		if m.Kind == sandbox.System && disk.Within(m.Path, "/run") {
			mounts = append(mounts, mount{m.Source, root + m.Path, "", unix.MS_BIND, ""})
		}
	}
	for _, m := range mounts {
		if err := errors.Join(os.MkdirAll(m.dir, 0o755), unix.Mount(m.source, m.dir, m.kind, m.flags, m.options)); err != nil {
			return fmt.Errorf("mounting %s: %w", m.dir, err)
		}
	}
	for name, to := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		_ = os.Symlink("/proc/self/fd"+to, "/dev/"+name) // an earlier command's may be there
	}
	// A session's sandbox covers these with its own.
	err := os.MkdirAll(root+"/etc", 0o755)
	for name, text := range map[string]string{"/etc/resolv.conf": "nameserver 127.0.0.1\n", "/etc/hosts": "127.0.0.1 localhost\n"} {
		err = errors.Join(err, os.RemoveAll(root+name), os.WriteFile(root+name, []byte(text), 0o644))
	}
	return err
}

// startIn starts cmd in another network namespace.
func startIn(network int, cmd *exec.Cmd) error {
	runtime.LockOSThread()
	own, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer own.Close()
	if err = os.NewSyscallError("setns", unix.Setns(network, unix.CLONE_NEWNET)); err == nil {
		err = cmd.Start()
	}
	// A thread that cannot go back stays locked, and so ends with its goroutine.
	if unix.Setns(int(own.Fd()), unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return err
}

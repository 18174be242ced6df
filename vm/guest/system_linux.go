package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm/internal/image/boot"
	"github.com/oxpen/oxpen/vm/internal/image/install"
	"github.com/oxpen/oxpen/vm/internal/link"
)

// dataDir is where the machine's writable disk is, in the root that init moves to.
const dataDir = "/run/disk"

var kernelMounts = map[string]string{"/proc": "proc", "/sys": "sysfs", "/dev": "devtmpfs"}

var sysctls = []struct{ name, value, why string }{
	{"vm/dirty_expire_centisecs", "200", "a machine dies with its supervisor, and the disk must then hold the work"},
	{"vm/dirty_writeback_centisecs", "100", "likewise"},
	{"fs/inotify/max_user_watches", "1048576", "init watches every folder that it copies back, as the user does"},
	{"fs/inotify/max_user_instances", "1024", "likewise"},
	{"fs/inotify/max_queued_events", "262144", "likewise"},
	{"kernel/pid_max", "4194304", "the history tells processes apart by their numbers"},
}

func mount(source, dir, kind string, flags uintptr, options string) error {
	err := os.MkdirAll(dir, 0o755)
	if err == nil {
		err = unix.Mount(source, dir, kind, flags, options)
	}
	if err != nil {
		return fmt.Errorf("mounting %s at %s: %w", source, dir, err)
	}
	return nil
}

func startKernel() (err error) {
	for dir, kind := range kernelMounts {
		err = errors.Join(err, mount(kind, dir, kind, unix.MS_NOSUID, ""))
	}
	// The kernel may have started init before the console was there.
	if console, err := unix.Open("/dev/hvc0", unix.O_WRONLY|unix.O_NOCTTY|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.Dup3(console, 2, 0) // then the old one stays
	}
	for _, s := range sysctls {
		err = errors.Join(err, os.WriteFile("/proc/sys/"+s.name, []byte(s.value), 0))
	}
	// With no udev, all but these few are for root alone anyway.
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		err = errors.Join(err, os.Chmod("/dev/"+name, 0o666))
	}
	unix.Umask(0o022)
	return errors.Join(err, syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1 << 16, Max: 1 << 20}),
		unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}), boot.LoadModules())
}

// connect raises the card, which has no route but to its own small network.
func connect() (net.Conn, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("eth0")
	if err != nil {
		return nil, err
	}
	err = errors.Join(request.SetInet4Addr(link.GuestAddress.AsSlice()), unix.IoctlIfreq(fd, unix.SIOCSIFADDR, request))
	request.SetUint32(link.MTU)
	err = errors.Join(err, unix.IoctlIfreq(fd, unix.SIOCSIFMTU, request))
	request.SetUint16(unix.IFF_UP)
	if err = errors.Join(err, unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)); err != nil {
		return nil, fmt.Errorf("raising the network card: %w", err)
	}
	// A supervisor may be stopped for days.
	patient := net.Dialer{KeepAlive: -1, Control: func(_, _ string, c syscall.RawConn) (failure error) {
		err := c.Control(func(fd uintptr) { failure = unix.SetsockoptInt(int(fd), unix.SOL_TCP, unix.TCP_USER_TIMEOUT, 1<<31-1) })
		return errors.Join(err, failure)
	}}
	return patient.Dial("tcp4", link.HostAddress.String())
}

// findDisks maps serial numbers to devices, whose order no hypervisor promises.
func findDisks() map[string]string {
	disks := map[string]string{}
	names, _ := filepath.Glob("/sys/block/vd*/serial") // fails only for a bad pattern
	for _, name := range names {
		serial, _ := os.ReadFile(name) // then it is not found
		disks[strings.TrimSpace(string(serial))] = "/dev/" + filepath.Base(filepath.Dir(name))
	}
	return disks
}

func (g *guest) setUp() error {
	disks := findDisks()
	if disks[link.RootDisk] == "" || disks[link.DataDisk] == "" || g.boot.Layer != link.NoLayer && disks[link.LayerDisk] == "" {
		return fmt.Errorf("a disk is missing; by their serial numbers, there are %v", disks)
	}
	if err := g.enterRoot(disks); err != nil {
		return err
	} else if g.system, err = systemMounts(); err != nil {
		return err
	}
	if g.boot.Layer == link.WriteLayer {
		g.backend = install.Backend{Inner: g.backend, Root: disks[link.RootDisk], Layer: disks[link.LayerDisk], Scratch: dataDir}
		return nil
	}
	return errors.Join(dropAccount("/etc/passwd", g.boot.UID), dropAccount("/etc/group", g.boot.GID), becomeUser(g.boot.UID, g.boot.GID))
}

// enterRoot makes the image the root. Changes to it, which are only init's, stay in memory.
func (g *guest) enterRoot(disks map[string]string) error {
	const root = "/mnt/root"
	lower := "/mnt/image"
	err := mount(disks[link.RootDisk], lower, "ext4", unix.MS_RDONLY, "")
	if g.boot.Layer == link.ReadLayer {
		lower, err = "/mnt/layer/upper:"+lower, errors.Join(err, mount(disks[link.LayerDisk], "/mnt/layer", "ext4", unix.MS_RDONLY, ""))
	}
	if err = errors.Join(err, mount("tmpfs", "/mnt/own", "tmpfs", 0, ""), os.Mkdir("/mnt/own/upper", 0o755), os.Mkdir("/mnt/own/work", 0o700)); err != nil {
		return err
	}
	if err := mount("overlay", root, "overlay", 0, "lowerdir="+lower+",upperdir=/mnt/own/upper,workdir=/mnt/own/work"); err != nil {
		return err
	}
	// The image may have a link or a file at any of these.
	for _, name := range []string{"/run", "/init", "/proc", "/sys", "/dev"} {
		err = errors.Join(err, os.RemoveAll(root+name))
	}
	// A sandbox is given this program by the path that the kernel has for it.
	err = errors.Join(err, os.MkdirAll(root+dataDir, 0o755), os.WriteFile(root+"/init", nil, 0o755), unix.Mount("/init", root+"/init", "", unix.MS_BIND, ""))
	if err = errors.Join(err, boot.MountData(disks[link.DataDisk], root+dataDir)); err != nil {
		return err
	}
	for dir := range kernelMounts {
		err = errors.Join(err, mount(dir, root+dir, "", unix.MS_MOVE, ""))
	}
	// After a chroot alone, the kernel would refuse user namespaces.
	return errors.Join(err, unix.Chdir(root), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."))
}

// notSystem are the top folders that a sandbox has its own of, or none.
var notSystem = []string{"dev", "home", "init", "lost+found", "media", "mnt", "proc", "run", "sys", "tmp"}

// systemMounts shows the image, which has no secret of the user's.
func systemMounts() (mounts []sandbox.Mount, err error) {
	if err := errors.Join(os.MkdirAll("/etc", 0o755), os.MkdirAll("/var/tmp", 0o755)); err != nil {
		return nil, err
	}
	// A sandbox replaces these only if they are there, and images leave them to the runtime.
	for _, name := range []string{"resolv.conf", "hosts", "hostname", "nsswitch.conf"} {
		_ = unix.Mknod("/etc/"+name, unix.S_IFREG|0o644, 0) // it may be there
	}
	entries, err := os.ReadDir("/")
	for _, entry := range entries {
		name := "/" + entry.Name()
		switch to, _ := os.Readlink(name); {
		case slices.Contains(notSystem, entry.Name()):
		case to != "":
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.Link, Path: name, Source: to})
		case entry.IsDir():
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.System, Path: name, Source: name})
		}
	}
	return mounts, err
}

// withSystem adds the image to a sandbox's mounts, and makes room in it for those that lie within it.
func (g *guest) withSystem(mounts []sandbox.Mount) []sandbox.Mount {
	for _, m := range mounts {
		covered := disk.Within(m.Path, "/var/tmp") || slices.ContainsFunc(mounts, func(o sandbox.Mount) bool { return o.Path != m.Path && disk.Within(m.Path, o.Path) })
		if covered || !slices.ContainsFunc(g.system, func(s sandbox.Mount) bool { return s.Kind == sandbox.System && disk.Within(m.Path, s.Path) }) {
			continue
		}
		makeRoom(m)
	}
	return slices.Concat(g.system, mounts)
}

// makeRoom leaves it to the mount to report a failure. It also opens the way there, which in /root is closed.
func makeRoom(m sandbox.Mount) {
	if m.Kind == sandbox.Mask || m.Kind == sandbox.Protect || os.MkdirAll(filepath.Dir(m.Path), 0o755) != nil {
		return
	}
	for dir := filepath.Dir(m.Path); dir != "/"; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && info.Mode()&0o001 == 0 {
			_ = os.Chmod(dir, info.Mode()|0o011)
		}
	}
	switch source, err := os.Stat(m.Source); {
	case m.Kind == sandbox.Link:
		_ = os.Symlink(m.Source, m.Path)
	case err == nil && !source.IsDir():
		_ = unix.Mknod(m.Path, unix.S_IFREG|0o644, 0)
	default:
		_ = os.Mkdir(m.Path, 0o755)
	}
}

// dropAccount removes the image's own holder of an id, so that the sandbox gives it the user's name and home.
func dropAccount(file string, id int) error {
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(string(data))), func(line string) bool {
		fields := strings.Split(line, ":")
		return len(fields) > 2 && fields[2] == strconv.Itoa(id)
	})
	return os.WriteFile(file, []byte(strings.Join(lines, "")), 0o644)
}

// becomeUser keeps init's capabilities. Its sandboxes are then an ordinary user's, with all that the kernel holds those to.
func becomeUser(uid, gid int) error {
	const keepCapabilities = 1 << 2 // SECBIT_NO_SETUID_FIXUP
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_SECUREBITS, keepCapabilities, 0); errno != 0 {
		return fmt.Errorf("keeping init's capabilities: %w", errno)
	}
	return errors.Join(syscall.Setresgid(gid, gid, gid), syscall.Setresuid(uid, uid, uid))
}

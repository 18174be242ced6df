package landlock

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/landlock/internal/pid1"
	"github.com/oxpen/oxpen/landlock/internal/wire"
	"github.com/oxpen/oxpen/sandbox"
)

func init() {
	if len(os.Args) == 1 && os.Args[0] == wire.InitName && os.Getpid() == 1 {
		pid1.Main()
	} else if len(os.Args) > 2 && os.Args[0] == wire.StarterName {
		pid1.Become(os.Args[1], os.Args[2:])
	}
}

// New returns the backend.
func New() sandbox.Backend { return backend{} }

type backend struct{}

const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// rootAppearsAs is root's uid and gid inside. Some agents refuse to run unattended as uid 0.
const rootAppearsAs = 1000

// A box is a sandbox, seen from outside.
type box struct {
	init     *os.Process
	conn     *wire.Conn
	crash    *os.File // init's standard error
	hostRoot bool

	hostPorts []net.Listener
	loans     loans
	// rootDevice holds the sandbox's root, once that is sealed.
	rootDevice func() uint64
}

func (backend) Create() (sandbox.Sandbox, error) {
	if err := checkLandlock(); err != nil {
		return nil, err
	}
	// Descriptors that this process inherited must not pass on to init.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, fmt.Errorf("keeping open descriptors out of the sandbox: %w", err)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "init's connection")
	defer theirs.Close()
	b := &box{hostRoot: os.Geteuid() == 0}
	b.rootDevice = sync.OnceValue(func() uint64 {
		var root unix.Stat_t
		_ = unix.Stat(fmt.Sprintf("/proc/%d/root", b.init.Pid), &root) // then no file is taken for a mask
		return root.Dev
	})
	if b.conn, err = wire.New(pair[0]); err != nil {
		return nil, err
	}
	if err := b.start(theirs); err != nil {
		return nil, errors.Join(err, b.conn.Close())
	}
	return b, nil
}

func (b *box) start(conn *os.File) error {
	fd, err := unix.MemfdCreate("oxpen-init-errors", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	b.crash = os.NewFile(uintptr(fd), "init's errors")
	uid, gid := os.Geteuid(), os.Getegid()
	if b.hostRoot {
		uid, gid = rootAppearsAs, rootAppearsAs
	}
	b.init, err = os.StartProcess("/proc/self/exe", []string{wire.InitName}, &os.ProcAttr{
		Env:   []string{"GOMAXPROCS=2"}, // more would only slow its start
		Files: []*os.File{b.crash, b.crash, b.crash, wire.FD: conn},
		Sys: &syscall.SysProcAttr{
			Setsid:      true,
			Cloneflags:  namespaces,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: os.Getegid(), Size: 1}},
			AmbientCaps: pid1.Capabilities,
		},
	})
	if err != nil {
		b.crash.Close()
		return explainNamespaces(err, readSysctl)
	}
	return nil
}

func (b *box) Close() error {
	defer b.crash.Close()
	// Init ends the sandbox when its connection closes.
	err := b.conn.Close()
	_, waitErr := b.init.Wait()
	return errors.Join(err, waitErr)
}

// lost explains a connection that broke.
func (b *box) lost(err error) error {
	last, _ := io.ReadAll(io.NewSectionReader(b.crash, 0, 2048))
	if len(last) == 0 {
		return fmt.Errorf("the sandbox's init was killed: %w", err)
	}
	return fmt.Errorf("the sandbox's init crashed: %s", strings.TrimSpace(string(last)))
}

package pid1

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"unsafe"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/psx"

	"github.com/oxpen/oxpen/landlock/internal/rootfs"
	"github.com/oxpen/oxpen/sandbox"
)

// Capabilities are what init needs to build the sandbox. An overlay goes on
// using its mounter's for copying up.
var Capabilities = []uintptr{
	unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SETPCAP,
	unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_CHOWN,
}

// confine leaves init with no more power than the command will have.
func confine(root *rootfs.Root, nested bool) (restricted sandbox.Landlock, err error) {
	defer unix.Close(root.Canary)
	if err := dropCapabilities(); err != nil {
		return restricted, fmt.Errorf("dropping capabilities: %w", err)
	}
	// The command must not trace init, nor take its connection to the supervisor.
	if err := errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return restricted, fmt.Errorf("sealing init: %w", err)
	}
	before := reopen(root.Canary)
	if restricted.ABI, err = ll.LandlockGetABIVersion(); err == nil {
		err = restrict(root, restricted.ABI, nested)
	}
	if err != nil {
		return restricted, fmt.Errorf("enforcing Landlock: %w", err)
	}
	// /proc says nothing of Landlock, so only a refusal shows that it holds.
	restricted.Refuses = before == nil && errors.Is(reopen(root.Canary), unix.EACCES)
	return restricted, nil
}

func reopen(fd int) error {
	again, err := unix.Open("/proc/self/fd/"+strconv.Itoa(fd), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return unix.Close(again)
}

func dropCapabilities() error {
	for c := uintptr(0); ; c++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // past the last one
		} else if err != nil {
			return err
		}
	}
	header, none := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &[2]unix.CapUserData{}
	var pinner runtime.Pinner
	pinner.Pin(header)
	pinner.Pin(none)
	defer pinner.Unpin()
	// Capabilities belong to threads, and psx reaches them all.
	if _, _, errno := psx.Syscall3(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(none)), 0); errno != 0 {
		return errno
	}
	return nil
}

// abis holds, by ABI version, all that a kernel can restrict.
var abis = []landlock.Config{3: landlock.V3, landlock.V4, landlock.V5, landlock.V6, landlock.V7, landlock.V8, landlock.V9, landlock.V10, landlock.V11}

// MinABI is the first Landlock ABI that can refuse truncate(2).
const MinABI = 3

// scopeSignals holds only this thread, which forks every command, and all that descends from it.
func scopeSignals(nested bool) error {
	attr := ll.RulesetAttr{Scoped: ll.ScopeSignal}
	if !nested {
		// Beside file rules, a layer that does not grant this forbids every move between folders.
		attr.HandledAccessFS = ll.AccessFSRefer
	}
	ruleset, err := ll.LandlockCreateRuleset(&attr, 0)
	if err != nil {
		return err
	}
	defer unix.Close(ruleset)
	if !nested {
		top, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(top)
		if err := ll.LandlockAddPathBeneathRule(ruleset, &ll.PathBeneathAttr{AllowedAccess: ll.AccessFSRefer, ParentFd: top}, 0); err != nil {
			return err
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func restrict(root *rootfs.Root, abi int, nested bool) error {
	if abi < MinABI {
		return fmt.Errorf("the kernel offers ABI %d", abi)
	}
	config := abis[min(abi, len(abis)-1)]
	// Ports are left to the gateway: the namespace has no other way out.
	config.HandledAccessNet = 0
	// Before ABI 8 each thread gets a domain of its own, and could not signal what another thread has forked.
	if abi < 8 && config.Scoped&ll.ScopeSignal != 0 {
		config.Scoped &^= ll.ScopeSignal
		if err := scopeSignals(nested); err != nil {
			return err
		}
	}
	if nested {
		// File rules forbid every mount.
		return config.RestrictScoped()
	}
	const (
		read   = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
		onFile = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev | ll.AccessFSResolveUnix
	)
	rules := []landlock.Rule{landlock.PathAccess(ll.AccessFSReadDir, "/")}
	grant := func(access landlock.AccessFSSet, paths ...string) {
		for _, path := range paths {
			access := access & config.HandledAccessFS
			if info, err := os.Stat(path); err == nil && !info.IsDir() {
				access &= onFile
			}
			// A later mount may have covered the path.
			rules = append(rules, landlock.PathAccess(access, path).IgnoreIfMissing())
		}
	}
	grant(read, root.Readable...)
	grant(config.HandledAccessFS, root.Writable...)
	grant(ll.AccessFSReadFile|ll.AccessFSResolveUnix, sandbox.ControlSocket)
	return config.Restrict(rules...)
}

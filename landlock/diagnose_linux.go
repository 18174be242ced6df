package landlock

import (
	"errors"
	"fmt"
	"os"
	"strings"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/landlock/internal/pid1"
	"github.com/oxpen/oxpen/sandbox"
)

func checkLandlock() error { return explainLandlock(ll.LandlockGetABIVersion()) }

func explainLandlock(abi int, err error) error {
	switch {
	case errors.Is(err, unix.EOPNOTSUPP):
		return &sandbox.UnsupportedError{
			Cause:  "Landlock is turned off in this kernel",
			Remedy: "boot with lsm=landlock,LIST on the kernel's command line, where LIST is what /sys/kernel/security/lsm holds now",
		}
	case err != nil:
		return &sandbox.UnsupportedError{
			Cause:  fmt.Sprintf("Landlock is not available: %v", err),
			Remedy: "boot Linux 6.2 or later, built with CONFIG_SECURITY_LANDLOCK; in a container, let its seccomp profile pass the landlock calls",
		}
	case abi < pid1.MinABI:
		return &sandbox.UnsupportedError{
			Cause:  fmt.Sprintf("protecting your files needs Landlock ABI %d; this kernel offers %d", pid1.MinABI, abi),
			Remedy: "boot Linux 6.2 or later",
		}
	}
	return nil
}

func readSysctl(name string) string {
	data, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/")) // absent means unset
	return strings.TrimSpace(string(data))
}

// explainNamespaces finds out why namespaces could not be made or used.
func explainNamespaces(err error, sysctl func(name string) string) error {
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		if name := "user.max_" + kind + "_namespaces"; sysctl(name) == "0" {
			return &sandbox.UnsupportedError{
				Cause:  fmt.Sprintf("%s namespaces are forbidden here: %s is 0", kind, name),
				Remedy: fmt.Sprintf("run `sudo sysctl -w %s=15000`, and put that setting in /etc/sysctl.d/ to keep it", name),
			}
		}
	}
	switch {
	case errors.Is(err, unix.ENOSPC):
		return &sandbox.UnsupportedError{
			Cause:  "no more user namespaces may be made here",
			Remedy: "raise the user.max_*_namespaces settings with sysctl, or run oxpen outside the container or sandbox that limits them",
		}
	case sysctl("kernel.unprivileged_userns_clone") == "0":
		return &sandbox.UnsupportedError{
			Cause:  "user namespaces are forbidden here: kernel.unprivileged_userns_clone is 0",
			Remedy: "run `sudo sysctl -w kernel.unprivileged_userns_clone=1`, and put that setting in /etc/sysctl.d/ to keep it",
		}
	case sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
		exe, _ := os.Executable()
		return &sandbox.UnsupportedError{
			Cause: "AppArmor allows user namespaces only to programs that have a profile",
			Remedy: fmt.Sprintf("give oxpen one, once: echo 'abi <abi/4.0>, profile oxpen %q flags=(unconfined) { userns, }' | "+
				"sudo tee /etc/apparmor.d/oxpen && sudo apparmor_parser -r /etc/apparmor.d/oxpen", exe),
		}
	}
	return &sandbox.UnsupportedError{
		Cause:  fmt.Sprintf("user namespaces cannot be used here: %v", err),
		Remedy: "run oxpen outside any chroot, container or sandbox whose seccomp or security profile forbids them",
	}
}

// checkTracing refuses a kernel on which the supervisor could not read a command's arguments.
func checkTracing(sysctl func(name string) string) error {
	if sysctl("kernel.yama.ptrace_scope") != "3" {
		return nil
	}
	return &sandbox.UnsupportedError{
		Cause:  "commands cannot be recorded, because kernel.yama.ptrace_scope is 3",
		Remedy: "set it to 2 or lower in /etc/sysctl.d/ and reboot",
	}
}

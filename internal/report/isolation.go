package report

import (
	"slices"
	"strings"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/text"
)

const untold = "the backend gave no account of it"

// A VM has an image in the place of the host's tools, so it makes the stronger claim.
const (
	readsOnHost = "Only the host's tools and caches can be read"
	readsInVM   = "The host's other files cannot be read"
)

func isolation(runs []run) []check {
	readable := readsInVM
	if slices.ContainsFunc(runs, func(r run) bool { return !r.inVM }) {
		readable = readsOnHost
	}
	return []check{
		{"The host's processes are out of sight", "namespaces", namespaces, event.Security},
		{"The checkout changes only by apply", "mounts", checkout, event.Security},
		{"No write reaches the host", "mounts", writes, event.Security},
		{readable, "mounts", reads, event.Security},
		{"Sessions share nothing writable", "mounts", sharing, event.Security},
		{"The command has no privilege, and can gain none", "capabilities", privileges, event.Security},
		{"A second layer repeats the file rules", "Landlock", landlock, event.Security},
		{"Risky system calls are refused", "seccomp", seccomp, event.Security},
		{"A fault in the kernel does not reach the host", "kernel", kernel, event.Security},
	}
}

func namespaces(v view) finding {
	have := v.Kernel.Namespaces
	lacking := slices.DeleteFunc([]string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"}, func(name string) bool { return slices.Contains(have, name) })
	if len(have) == 0 {
		return assumed(untold)
	} else if len(lacking) > 0 {
		return assumed("not seen to be its own: %s", strings.Join(lacking, ", "))
	}
	return evidenced("its own %s namespaces", strings.Join(have, ", "))
}

func checkout(v view) finding {
	switch v.Kernel.Workspace {
	case "":
		return assumed(untold)
	case "overlay":
		return evidenced("the workspace is an overlay, not the checkout's own folder")
	}
	return evidenced("the workspace is a copy on %s, not the checkout's own folder", v.Kernel.Workspace)
}

func writes(v view) finding {
	switch k := v.Kernel; {
	case len(v.Setup.Write) > 0:
		return open("files.write writes through to %s", list(v.Setup.Write))
	case len(k.Through) > 0:
		return open("writable, and the host's own: %s", list(k.Through))
	case k.Mounts == 0:
		return assumed(untold)
	case len(k.Foreign) > 0:
		return assumed("writable, and not known to be the session's own: %s", list(k.Foreign))
	case k.Machine != "" || v.inVM:
		return assumed("the guest's kernel cannot tell which of its files lead to the host")
	default:
		return evidenced("%d of %s are writable; none is the host's folder", k.Writable, text.Count(k.Mounts, "mount"))
	}
}

func reads(v view) finding {
	if more := phrases(naming("files.read shows", v.Setup.Read), naming("files.write shows", v.Setup.Write), naming("the user shared", v.shared.sorted())); more != "" {
		return open("%s", more)
	} else if v.inVM {
		return assumed("its programs are the image's, and the VM is sent only an allow-list of folders")
	}
	return assumed("its root is built from an allow-list of folders")
}

func sharing(v view) finding {
	switch s, k := v.Setup, v.Kernel; {
	case len(s.Kept)+len(s.Logins)+len(s.Write) > 0:
		return open("%s", phrases(
			naming("all sessions of "+s.Agent+" share the login", s.Logins), naming("this checkout's share the conversations in", s.Kept),
			naming("others may write to", s.Write)))
	case len(k.Foreign)+len(k.Through) > 0:
		return assumed("not known to be the session's own: %s", list(slices.Concat(k.Foreign, k.Through)))
	case k.Mounts == 0:
		return assumed(untold)
	default:
		return evidenced("each of %s is the session's own", text.Count(k.Writable, "writable mount"))
	}
}

func privileges(v view) finding {
	switch k := v.Kernel; {
	case k.Capabilities == nil:
		return assumed(untold)
	case *k.Capabilities != 0 || !k.NoNewPrivs:
		return open("capabilities %#x, no_new_privs %t", *k.Capabilities, k.NoNewPrivs)
	case v.Setup.Nested:
		return open("with sandbox.nested it has capabilities in namespaces that it makes")
	}
	return evidenced("all five capability sets are empty, and no_new_privs is set")
}

func landlock(v view) finding {
	switch k := v.Kernel; {
	case v.Setup.Nested:
		return open("sandbox.nested turns Landlock's file rules off")
	case k.LandlockABI == 0:
		return assumed(untold)
	case !k.LandlockRefuses:
		return assumed("the kernel took the rules at ABI %d; no refusal was seen", k.LandlockABI)
	default:
		return evidenced("ABI %d; a file outside its rules opened before, and not after", k.LandlockABI)
	}
}

func seccomp(v view) finding {
	if v.Kernel.Filters < 1 {
		return assumed(untold)
	}
	return evidenced("the kernel counts %s more than on the supervisor", text.Count(v.Kernel.Filters, "filter"))
}

func kernel(v view) finding {
	switch k := v.Kernel; {
	case k.Machine != "":
		return assumed("Linux %s runs in a virtual machine (%s), which is trusted", k.Release, k.Machine)
	case v.inVM:
		return assumed("its kernel runs in a virtual machine, which is trusted")
	case k.Release != "":
		return assumed("it shares, and trusts, the host's Linux %s", k.Release)
	}
	return assumed("it shares the host's kernel, which is trusted")
}

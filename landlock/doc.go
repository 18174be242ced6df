// Package landlock is the Linux backend.
//
// It confines a command with new user, mount, pid, network, IPC, UTS and cgroup
// namespaces, a root made of an allow-list of mounts, Landlock and seccomp. It
// needs Linux 6.2 or later and no privilege. Where the kernel lacks any of
// this, nothing runs.
//
// The sandbox's first process is the calling program, started again. This
// package takes over in its init function, so main never runs there.
//
// It does not limit memory, disk or CPU, and it trusts the kernel.
package landlock

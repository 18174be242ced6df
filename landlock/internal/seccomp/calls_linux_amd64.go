package seccomp

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

var (
	archWatched = []watch{{unix.SYS_RENAME, Rename}}
	archOpens   = []watch{{unix.SYS_OPEN, Open}, {unix.SYS_CREAT, Creat}}
)

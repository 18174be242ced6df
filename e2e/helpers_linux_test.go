package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// helpers are programs on the scripts' PATH, inside the sandbox too.
var helpers = map[string]func(){
	"without-landlock": withoutLandlock,
	"listen":           listen,
	"connect":          connect,
	"rename-only":      func() { must(unix.Rename(os.Args[1], os.Args[2])) }, // mv would fall back on copying
	"call":             call,
	"converse":         converse,
	"try-calls":        tryCalls,
}

func must(err error) {
	if err != nil {
		log.SetFlags(0)
		log.Fatal(err)
	}
}

// without-landlock COMMAND... answers as a kernel does that has Landlock turned off.
func withoutLandlock() {
	runtime.LockOSThread()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_LANDLOCK_CREATE_RULESET, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	must(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program))); errno != 0 {
		must(errno)
	}
	path, err := exec.LookPath(os.Args[1])
	must(err)
	must(unix.Exec(path, os.Args[1:], os.Environ()))
}

// listen NETWORK ADDRESS greets each caller.
func listen() {
	listener, err := net.Listen(os.Args[1], os.Args[2])
	must(err)
	for {
		conn, err := listener.Accept()
		must(err)
		fmt.Fprintln(conn, "hello")
		conn.Close()
	}
}

// connect NETWORK ADDRESS prints the greeting.
func connect() {
	conn, err := net.Dial(os.Args[1], os.Args[2])
	must(err)
	if os.Args[1] == "udp" {
		_, err = conn.Write([]byte("hello"))
		must(err)
	}
	line, err := bufio.NewReader(conn).ReadString('\n')
	must(err)
	_, err = io.WriteString(os.Stdout, line)
	must(err)
}

// try-calls prints what the kernel says to calls whose arguments are too poor to have any effect.
func tryCalls() {
	const noFile = ^uintptr(0)
	for _, c := range []struct {
		name         string
		number, a, b uintptr
	}{
		{"keyctl", unix.SYS_KEYCTL, 9999, 0},
		{"bpf", unix.SYS_BPF, 9999, 0},
		{"io_uring_setup", unix.SYS_IO_URING_SETUP, 0, 0},
		{"TIOCSTI", unix.SYS_IOCTL, noFile, unix.TIOCSTI},
		{"TCGETS", unix.SYS_IOCTL, noFile, unix.TCGETS},
		{"socket", unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM},
	} {
		var err error
		if _, _, errno := unix.Syscall(c.number, c.a, c.b, 0); errno != 0 {
			err = errors.New(unix.ErrnoName(errno))
		}
		fmt.Println(c.name, err)
	}
}

package landlock

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/landlock/internal/wire"
	"github.com/oxpen/oxpen/sandbox"
)

// inside implements sandbox.Inside and sandbox.Probe.
type inside struct {
	box     *box
	started chan struct{} // closed once the first command is told to start
	ended   chan struct{}

	mu    sync.Mutex
	last  uint64
	tasks map[uint64]chan news
}

// news is a message from init about a task.
type news struct {
	wire.Message
	fds []int
}

func newInside(b *box) *inside {
	return &inside{box: b, started: make(chan struct{}), ended: make(chan struct{}), tasks: map[uint64]chan news{}}
}

// proc names a file in the sandbox's own /proc, which has only its processes, by their numbers there.
func (in *inside) proc(name string) string {
	return fmt.Sprintf("/proc/%d/root/proc/%s", in.box.init.Pid, name)
}

func (in *inside) read(name string, limit int64) []byte {
	f, err := os.Open(in.proc(name))
	if err != nil {
		return nil
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, limit)) // the process may end at any time
	return data
}

func (in *inside) Lineage(pid int) (line []sandbox.Process) {
	for pid > 1 && len(line) < maxAncestors {
		stat := in.read(fmt.Sprint(pid, "/stat"), pageSize)
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) < 2 {
			break
		}
		p := sandbox.Process{PID: pid, Args: strings.Split(strings.TrimRight(string(in.read(fmt.Sprint(pid, "/cmdline"), maxArguments)), "\x00"), "\x00")}
		p.Parent, _ = strconv.Atoi(string(fields[1]))
		p.Dir, _ = os.Readlink(in.proc(fmt.Sprint(pid, "/cwd")))
		line, pid = append(line, p), p.Parent
	}
	return line
}

func (in *inside) Owner(conn net.Conn) int {
	// As the kernel prints it. An IPv6 socket has more digits before it.
	hex := func(addr net.Addr) string {
		ap, _ := netip.ParseAddrPort(addr.String())
		ip := ap.Addr().As16()
		return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(ip[12:]), ap.Port())
	}
	const maxTable = 16 << 20
	local, remote, socket := hex(conn.RemoteAddr()), hex(conn.LocalAddr()), ""
	for line := range strings.Lines(string(in.read("1/net/tcp", maxTable)) + string(in.read("1/net/tcp6", maxTable))) {
		if f := strings.Fields(line); len(f) > 9 && strings.HasSuffix(f[1], local) && strings.HasSuffix(f[2], remote) && f[9] != "0" {
			socket = "socket:[" + f[9] + "]"
		}
	}
	if socket == "" {
		return 0
	}
	links, _ := filepath.Glob(in.proc("[0-9]*/fd/*")) // fails only for a bad pattern
	for _, link := range links {
		if to, _ := os.Readlink(link); to == socket {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(filepath.Dir(link))))
			return pid
		}
	}
	return 0
}

var errEnded = errors.New("the session has ended")

// newTask waits until init takes requests.
func (in *inside) newTask() (id uint64, inbox chan news, err error) {
	select {
	case <-in.started:
	case <-in.ended:
		return 0, nil, errEnded
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.last++
	in.tasks[in.last] = make(chan news, 2) // Sealed, and then Exited or Failed
	return in.last, in.tasks[in.last], nil
}

func (in *inside) Spawn(ctx context.Context, task sandbox.Task) (int, error) {
	id, inbox, err := in.newTask()
	if err != nil {
		return 0, err
	}
	setup := wire.Setup{Command: task.Command, Env: task.Env, Dir: task.Dir}
	pipes := streamsInto(&setup, task.Stdio)
	if err := in.box.conn.Send(wire.Message{Type: wire.Prepare, Task: id, Setup: setup}, pipes...); err != nil {
		return 0, errEnded
	}
	for gone := ctx.Done(); ; {
		select {
		case <-in.ended:
			return 128 + int(unix.SIGKILL), nil
		case <-gone:
			gone = nil
			in.box.signal(id, unix.SIGHUP)
		case sig := <-task.Signals:
			in.box.signal(id, sig)
		case n := <-inbox:
			if n.Type == wire.Exited {
				return n.ExitCode, nil
			} else if n.Type != wire.Sealed {
				return 0, n.Failure
			}
			var terminal *os.File
			if len(n.fds) > 0 {
				terminal = os.NewFile(uintptr(n.fds[0]), "a terminal of the sandbox")
			}
			if err := task.Ready(terminal); err != nil {
				_ = in.box.conn.Send(wire.Message{Type: wire.Failed, Task: id}) // if this fails, so does Receive
				return 0, err
			}
			_ = in.box.conn.Send(wire.Message{Type: wire.Start, Task: id}) // likewise
		}
	}
}

func (in *inside) deliver(m wire.Message, fds []int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	select {
	case in.tasks[m.Task] <- news{m, fds}:
	default:
	}
	if m.Type != wire.Sealed {
		delete(in.tasks, m.Task)
	}
}

func (b *box) signal(task uint64, sig syscall.Signal) {
	_ = b.conn.Send(wire.Message{Type: wire.Signal, Task: task, Signal: sig}) // if this fails, so does Receive
}

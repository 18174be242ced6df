package landlock

import (
	"bytes"
	"errors"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/landlock/internal/wire"
	"github.com/oxpen/oxpen/sandbox"
)

// valueOf reads a line such as "RssAnon:  12 kB", without the unit.
func valueOf(file []byte, name string) string {
	_, rest, _ := bytes.Cut(file, []byte("\n"+name+":"))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(bytes.TrimSpace(bytes.TrimSuffix(line, []byte("kB"))))
}

func numberOf(file []byte, name string) int64 {
	n, _ := strconv.ParseInt(valueOf(file, name), 10, 64) // a kernel may lack it
	return n
}

func (in *inside) Usage(roughly int64) (u sandbox.Usage) {
	entries, _ := os.ReadDir(in.proc("")) // the sandbox may have ended
	var pids []string
	var private, shared []int64
	for _, entry := range entries {
		if pid, _ := strconv.Atoi(entry.Name()); pid > 1 {
			status := in.read(entry.Name()+"/status", 4*pageSize)
			u.Processes += numberOf(status, "Threads")
			pids = append(pids, entry.Name())
			private, shared = append(private, numberOf(status, "RssAnon")+numberOf(status, "VmSwap")), append(shared, numberOf(status, "RssShmem"))
		}
	}
	files := in.inMemoryFiles()
	total := func() int64 {
		var own, mapped int64
		for i := range pids {
			own, mapped = own+private[i]<<10, mapped+shared[i]<<10
		}
		return own + max(mapped, files) // most shared memory is those files
	}
	// Pages that forks share have been counted for each. To share them out, the kernel walks every page.
	if u.Memory = total(); u.Memory > roughly {
		for i, pid := range pids {
			if shares := in.read(pid+"/smaps_rollup", pageSize); len(shares) > 0 {
				private[i], shared[i] = numberOf(shares, "Pss_Anon")+numberOf(shares, "SwapPss"), numberOf(shares, "Pss_Shmem")
			}
		}
		u.Memory = total()
	}
	return u
}

func (in *inside) inMemoryFiles() (size int64) {
	var seen []unix.Fsid
	for _, dir := range []string{"tmp", "var/tmp", "dev/shm"} {
		var fs unix.Statfs_t
		if unix.Statfs(in.proc("../"+dir), &fs) == nil && fs.Type == unix.TMPFS_MAGIC && (fs.Fsid == unix.Fsid{} || !slices.Contains(seen, fs.Fsid)) {
			size, seen = size+int64(fs.Blocks-fs.Bfree)*fs.Bsize, append(seen, fs.Fsid)
		}
	}
	return size
}

func (in *inside) Listening() (ports []uint16) {
	const listening, maxTable = "0A", 1 << 20
	// As the kernel prints them, on a little-endian machine.
	reachable := []string{"00000000", "0100007F", strings.Repeat("0", 32), strings.Repeat("0", 24) + "01000000"}
	for line := range strings.Lines(string(in.read("1/net/tcp", maxTable)) + string(in.read("1/net/tcp6", maxTable))) {
		if f := strings.Fields(line); len(f) > 3 && f[3] == listening {
			addr, digits, _ := strings.Cut(f[1], ":")
			if port, err := strconv.ParseUint(digits, 16, 16); err == nil && slices.Contains(reachable, addr) {
				ports = append(ports, uint16(port))
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

func (in *inside) Dial(port uint16) (net.Conn, error) {
	conn, err := in.dial(unix.AF_INET, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(port)})
	if errors.Is(err, unix.ECONNREFUSED) {
		return in.dial(unix.AF_INET6, &unix.SockaddrInet6{Addr: [16]byte{15: 1}, Port: int(port)})
	}
	return conn, err
}

func (in *inside) dial(family int, to unix.Sockaddr) (net.Conn, error) {
	id, inbox, err := in.newTask()
	if err != nil || in.box.conn.Send(wire.Message{Type: wire.Socket, Task: id, Family: family}) != nil {
		return nil, errEnded
	}
	var n news
	select {
	case n = <-inbox:
	case <-in.ended:
	}
	if len(n.fds) != 1 {
		return nil, errors.New("the sandbox has no socket to give")
	}
	// On loopback it takes no time, unless the server's queue is full.
	fd := n.fds[0]
	err = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: 5})
	for tries := 0; err == nil && tries == 0 || errors.Is(err, unix.EINTR); tries++ {
		err = unix.Connect(fd, to)
	}
	if err != nil && !errors.Is(err, unix.EISCONN) {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return adopt(fd, net.FileConn)
}

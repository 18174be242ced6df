package guest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm/internal/link"
	"github.com/oxpen/oxpen/vm/internal/mirror"
)

// A guest is the machine, seen from inside.
type guest struct {
	link      *link.Link
	backend   sandbox.Backend
	boot      link.Boot
	system    []sandbox.Mount
	forwarded chan struct{} // holds a value for each connection to the host

	mu      sync.Mutex
	jobs    map[uint64]*job
	streams map[link.Header]chan *link.Conn
}

// TakeOver returns at once, unless this process is a guest's init. Then it never does.
func TakeOver(backend sandbox.Backend) {
	token := os.Getenv(link.TokenParameter)
	if os.Getpid() != 1 || os.Args[0] != "/init" || token == "" {
		return
	}
	g := &guest{backend: backend, forwarded: make(chan struct{}, link.MaxForwarded), jobs: map[uint64]*job{}, streams: map[link.Header]chan *link.Conn{}}
	fmt.Fprintln(os.Stderr, "oxpen's init:", g.run(token))
	powerOff()
}

func (g *guest) run(token string) error {
	if err := startKernel(); err != nil {
		return err
	}
	conn, err := connect()
	if err == nil {
		_, err = io.WriteString(conn, token)
	}
	if err == nil {
		g.link, err = link.Guest(conn)
	}
	if err != nil {
		return fmt.Errorf("connecting to the host: %w", err)
	}
	return g.link.Serve(g.handle)
}

func (g *guest) handle(h link.Header, conn *link.Conn) {
	switch h.Purpose {
	case link.ForStdio:
		g.stream(h) <- conn
		return
	case link.ForMachine:
		g.serveMachine(conn)
	case link.ForFiles:
		if err := (mirror.Guest{Dir: dataDir + "/mirror", UID: g.boot.UID, GID: g.boot.GID}).Serve(conn); err != nil {
			fmt.Fprintln(os.Stderr, "oxpen's init:", err)
		}
	case link.ForJob:
		g.serveJob(h.Job, conn)
	case link.ForCall:
		g.serveCall(h.Job, conn)
	default:
	}
	conn.Close()
}

// stream is where one of a job's streams meets the job, whichever comes first.
func (g *guest) stream(h link.Header) chan *link.Conn {
	g.mu.Lock()
	defer g.mu.Unlock()
	meeting, second := g.streams[h]
	if delete(g.streams, h); !second {
		meeting = make(chan *link.Conn, 1)
		g.streams[h] = meeting
	}
	return meeting
}

// serveMachine ends only with the machine.
func (g *guest) serveMachine(conn net.Conn) {
	defer powerOff()
	var err error
	if g.boot, err = link.Read[link.Boot](conn, link.MaxOrder); err != nil {
		return
	}
	clock := clock{conn: conn, answers: make(chan int64)}
	go clock.listen()
	// The disks must not be written with the wrong time.
	if err = clock.follow(); err == nil {
		err = g.setUp()
	}
	for err = link.Write(conn, link.Pulse{Up: true, Failure: link.FailureOf(err)}); err == nil; err = clock.follow() {
		time.Sleep(link.PulseInterval)
	}
}

// A clock keeps the guest's time to the host's. It would fall behind while the host sleeps.
type clock struct {
	conn    net.Conn
	answers chan int64
}

func (c clock) listen() {
	defer powerOff()
	for {
		now, err := link.Read[int64](c.conn, link.MaxOrder)
		if err != nil {
			return
		}
		c.answers <- now
	}
}

func (c clock) follow() error {
	const tolerance = 50 * time.Millisecond
	asked := time.Now()
	if err := link.Write(c.conn, link.Pulse{}); err != nil {
		return err
	}
	// The host read its clock at some moment between the question and the answer.
	earliest := time.Unix(0, <-c.answers)
	now := time.Now()
	latest := earliest.Add(now.Sub(asked))
	if now = now.Round(0); now.After(earliest.Add(-tolerance)) && now.Before(latest.Add(tolerance)) {
		return nil
	}
	to := unix.NsecToTimespec(earliest.UnixNano())
	return os.NewSyscallError("setting the clock", unix.ClockSettime(unix.CLOCK_REALTIME, &to))
}

// powerOff leaves the disks whole.
func powerOff() {
	unix.Sync()
	err := unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF)
	panic(errors.Join(errors.New("the machine is still on"), err))
}

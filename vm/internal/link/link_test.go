package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/net/nettest"

	"github.com/oxpen/oxpen/sandbox"
)

var process = sandbox.Process{PID: 7, Parent: 1, Path: "/bin/\xff", Links: []string{"/usr/bin/x"}, Args: []string{"x", ""}, Dir: "/"}

var reports = []Report{
	{Type: Sealed, Skipped: []sandbox.MountError{{Path: "/a", Cause: "b"}}},
	{Type: Exec, Seq: 1 << 63, Process: process},
	{Type: Reaped, Exits: []sandbox.Exit{{PID: 7, Code: 137}}},
	{Type: Tried, Try: &sandbox.Try{Process: process, Path: "/a/b", Watched: "/a", Opened: true}},
	{Type: Observed, Observation: &sandbox.Observation{Kernel: "6", Mounts: []sandbox.SeenMount{{Path: "/"}}, Privileges: &sandbox.Privileges{Filters: -1}}},
	{Type: Query, Packet: []byte{0, 1}, Text: "127.0.0.1:5353"},
	{Type: Ended, Failure: FailureOf(&sandbox.CommandError{Name: "x", ExitCode: 127})},
}

func encoded[M any](m M) []byte {
	var data bytes.Buffer
	_ = Write(&data, m) // it writes to memory
	return data.Bytes()
}

func TestMessagesSurviveTheTrip(t *testing.T) {
	for _, r := range reports {
		if got, err := Take[Report](bytes.NewReader(encoded(r)), MaxReport); err != nil || !reflect.DeepEqual(got, r) {
			t.Errorf("%+v came back as %+v, %v", r, got, err)
		}
	}
}

func TestHostRefusesWhatIsOutOfRange(t *testing.T) {
	long, whole := strings.Repeat("x", maxPath+1), encoded(reports[1])
	sized := func(body ...byte) []byte {
		return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	}
	for name, data := range map[string][]byte{
		"no type":              encoded(Report{}),
		"a negative pid":       encoded(Report{Type: Exec, Process: sandbox.Process{PID: -1}}),
		"a long path":          encoded(Report{Type: Exec, Process: sandbox.Process{Path: long}}),
		"many arguments":       encoded(Report{Type: Exec, Process: sandbox.Process{Args: make([]string, maxArguments+1)}}),
		"no try":               encoded(Report{Type: Tried}),
		"no observation":       encoded(Report{Type: Observed}),
		"no address":           encoded(Report{Type: Query, Text: "here"}),
		"a large exit code":    encoded(Report{Type: Ended, Code: 256}),
		"negative memory":      encoded(Report{Type: Ended, Usage: sandbox.Usage{Memory: -1}}),
		"a failure with 0":     encoded(Report{Type: Ended, Failure: FailureOf(&sandbox.CommandError{})}),
		"a large size":         {0xff, 0xff, 0xff, 0xff},
		"a text past the end":  sized(byte(Started), 0, 0xff, 0xff, 0xff, 0xff, 0x0f),
		"a field too few":      sized(whole[4 : len(whole)-1]...),
		"a byte after its end": sized(append(whole[4:], 0)...),
	} {
		if _, err := Take[Report](bytes.NewReader(data), MaxReport); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	if p := Fit(sandbox.Process{Path: long + "/git", Links: []string{long}, Dir: long}); !validProcess(p) || !strings.HasSuffix(p.Path, "/git") {
		t.Error("a command with a long path would end its VM, or pass a rule")
	}
}

func takeAgain[M Checked](t *testing.T, data []byte) {
	t.Helper()
	if m, err := Take[M](bytes.NewReader(data), MaxReport); err == nil {
		if again, err := Take[M](bytes.NewReader(encoded(m)), MaxReport); err != nil || !reflect.DeepEqual(again, m) {
			t.Errorf("%+v came back as %+v, %v", m, again, err)
		}
	}
}

func FuzzTake(f *testing.F) {
	for _, r := range reports {
		f.Add(encoded(r)[4:])
	}
	f.Add(encoded(Reply{Processes: []sandbox.Process{process}, Ports: []uint16{80}})[4:])
	f.Add(encoded(Output{Data: []byte("x")})[4:])
	f.Fuzz(func(t *testing.T, body []byte) {
		data := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
		takeAgain[Report](t, data)
		takeAgain[Reply](t, data)
		takeAgain[Pulse](t, data)
		takeAgain[Output](t, data)
		_, _ = Read[Header](bytes.NewReader(data), maxHeader) // it must not panic
	})
}

// rawHost returns the guest's end of a host that takes every stream, and why that host stops.
func rawHost(t *testing.T, handle func(Header, *Conn)) (net.Conn, chan error) {
	t.Helper()
	ours, theirs := net.Pipe()
	host, err := Host(ours)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(host.Close)
	ended := make(chan error, 1)
	go func() { ended <- host.Serve(handle) }()
	return theirs, ended
}

func frame(kind, flags byte, stream, length uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{0, kind, 0, flags}, stream), length)
}

func FuzzFrames(f *testing.F) {
	header := encoded(Header{Purpose: ForControl})
	f.Add(bytes.Join([][]byte{frame(0, 1, 1, uint32(len(header)+5)), {0, byte(len(header))}, header, {0, 1, 'x'}, frame(1, 4, 1, 0)}, nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		guest, ended := rawHost(t, func(_ Header, c *Conn) { _, _ = io.Copy(io.Discard, c) })
		go io.Copy(io.Discard, guest) //nolint:errcheck // it ends with the link
		_, _ = guest.Write(data)      // the host may have had enough
		guest.Close()
		<-ended //nolint:errcheck // any end will do
	})
}

func TestFloodsEndTheLink(t *testing.T) {
	const update, ping, opens = 1, 2, 1
	for want, kind := range map[string]byte{"a frame of type 2": ping, "streams are open": update} {
		guest, ended := rawHost(t, func(Header, *Conn) {})
		const batch = 128 // within the backlog
		for id := uint32(1); ; {
			var frames []byte
			for range batch {
				frames, id = append(frames, frame(kind, opens, id, 0)...), id+2
			}
			if _, err := guest.Write(frames); err != nil {
				break
			} else if _, err := io.ReadFull(guest, frames); err != nil {
				break
			} else if id > 4*maxStreams {
				t.Fatalf("the host takes any number of frames of type %d", kind)
			}
		}
		if err := <-ended; !strings.Contains(err.Error(), want) {
			t.Errorf("frames of type %d gave %v", kind, err)
		}
	}
}

func pair(t *testing.T) (a, b *Conn, guest *Link) {
	t.Helper()
	accepted := make(chan *Conn)
	conn, _ := rawHost(t, func(_ Header, c *Conn) { accepted <- c })
	guest, err := Guest(conn)
	if err == nil {
		a, err = guest.Open(Header{})
	}
	if err != nil {
		t.Fatal(err)
	}
	return a, <-accepted, guest
}

func TestConnIsAConnection(t *testing.T) {
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		a, b, guest := pair(t)
		return a, b, func() { _, _ = a.Close(), b.Close(); guest.Close() }, nil
	})
}

func TestOnlyACloseEndsTheData(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*Conn, *Link)
		want error
	}{
		"close":      {func(c *Conn, _ *Link) { _ = c.Close() }, nil},
		"half-close": {func(c *Conn, _ *Link) { _ = c.CloseWrite() }, nil},
		"reset":      {func(c *Conn, _ *Link) { c.Reset() }, syscall.ECONNRESET},
		"lost link":  {func(_ *Conn, l *Link) { l.Close() }, syscall.ECONNRESET},
	} {
		a, b, guest := pair(t)
		if _, err := a.Write([]byte("words")); err != nil || b.HungUp() {
			t.Fatal(err, b.HungUp())
		}
		c.end(a, guest)
		if got, err := io.ReadAll(b); string(got) != "words" || !errors.Is(err, c.want) || !b.HungUp() {
			t.Errorf("after a %s it read %q and %v", name, got, err)
		}
	}
}

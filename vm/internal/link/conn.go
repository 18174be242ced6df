package link

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"
)

// A Conn is a stream that ends as TCP does. Yamux has one way to end, which a lost link takes too, so the bytes
// go in chunks after a length. An empty chunk is the end of the data, and yamux's close without one is a reset.
type Conn struct {
	// Local and Remote are set by the owner, before it shares the Conn.
	Local, Remote net.Addr

	stream *yamux.Stream
	abort  atomic.Bool // Close is to reset

	writeBy atomic.Pointer[time.Time]
	writing sync.Mutex
	out     []byte // what is still owed of a chunk
	shut    bool   // nothing more can be written

	mu       sync.Mutex
	changed  sync.Cond
	chunks   [][]byte
	buffered int
	end      error // what Read gives after the chunks
	closed   bool
	deadline time.Time
	alarm    *time.Timer
}

const (
	maxChunk  = 60 << 10 // with its headers, it fits one frame
	readAhead = 64 << 10
	chunkCost = 32 // of keeping one, besides its bytes
)

func (l *Link) newConn(stream *yamux.Stream) *Conn {
	c := &Conn{stream: stream, Local: &net.TCPAddr{}, Remote: &net.TCPAddr{}}
	c.changed.L = &c.mu
	l.reading.Store(stream, nil)
	go func() {
		defer l.reading.Delete(stream)
		c.receive()
	}()
	return c
}

// receive reads on after Close, so that the other end is never left waiting for room.
func (c *Conn) receive() {
	defer c.stream.Close() //nolint:errcheck // it has no failure
	defer c.finish(syscall.ECONNRESET)
	for {
		var head [2]byte
		if _, err := io.ReadFull(c.stream, head[:]); err != nil {
			return
		}
		chunk := make([]byte, binary.BigEndian.Uint16(head[:]))
		if _, err := io.ReadFull(c.stream, chunk); err != nil {
			return
		} else if len(chunk) == 0 {
			c.finish(io.EOF)
		}
		c.mu.Lock()
		if !c.closed && c.end == nil {
			c.chunks, c.buffered = append(c.chunks, chunk), c.buffered+len(chunk)+chunkCost
			c.changed.Broadcast()
		}
		for c.buffered > readAhead && !c.closed {
			c.changed.Wait()
		}
		c.mu.Unlock()
	}
}

func (c *Conn) finish(end error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.end == nil {
		c.end = end
	}
	c.changed.Broadcast()
}

// HungUp reports whether the other end has stopped sending, without reading anything.
func (c *Conn) HungUp() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.end != nil || c.closed
}

func (c *Conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; ; c.changed.Wait() {
		switch {
		case c.closed:
			return 0, net.ErrClosed
		case !c.deadline.IsZero() && !time.Now().Before(c.deadline):
			return 0, os.ErrDeadlineExceeded
		case len(c.chunks) > 0:
			n := copy(p, c.chunks[0])
			if c.chunks[0], c.buffered = c.chunks[0][n:], c.buffered-n; len(c.chunks[0]) == 0 {
				c.chunks[0], c.chunks, c.buffered = nil, c.chunks[1:], c.buffered-chunkCost
			}
			c.changed.Broadcast()
			return n, nil
		case c.end != nil:
			return 0, c.end
		}
	}
}

// Write keeps p together, whatever else writes.
func (c *Conn) Write(p []byte) (n int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	for chunk := range slices.Chunk(p, maxChunk) {
		taken, err := c.send(chunk)
		if taken {
			n += len(chunk)
		}
		if err != nil {
			return n, err
		}
	}
	return n, nil
}

func (c *Conn) overdue() bool {
	by := c.writeBy.Load()
	return by != nil && !by.IsZero() && !time.Now().Before(*by)
}

// send reports whether it took the chunk. One that a deadline cuts in two is finished by the next send, or by Close.
func (c *Conn) send(chunk []byte) (taken bool, err error) {
	// Yamux heeds the deadline only when it has to wait.
	if c.overdue() {
		return false, os.ErrDeadlineExceeded
	} else if c.shut {
		return false, syscall.EPIPE
	}
	owed := len(c.out)
	c.out = append(binary.BigEndian.AppendUint16(c.out, uint16(len(chunk))), chunk...)
	n, err := c.stream.Write(c.out)
	if taken = n > owed; !taken {
		c.out = c.out[:owed]
	}
	c.out, c.shut = append(c.out[:0], c.out[n:]...), taken && len(chunk) == 0
	if errors.Is(err, yamux.ErrTimeout) && c.overdue() {
		return taken, os.ErrDeadlineExceeded
	} else if err != nil {
		c.shut = true
		return false, syscall.EPIPE
	}
	return true, nil
}

// CloseWrite tells the other end that the data is complete.
func (c *Conn) CloseWrite() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.send(nil)
	return err
}

// SetLinger with zero makes Close reset the connection.
func (c *Conn) SetLinger(seconds int) error {
	c.abort.Store(seconds == 0)
	return nil
}

// Reset closes c so that the other end sees a failure, and not the end of the data.
func (c *Conn) Reset() {
	c.abort.Store(true)
	_ = c.Close() // it has no failure
}

// Close does not wait. What was written still arrives.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	c.closed, c.chunks = true, nil
	c.changed.Broadcast()
	if c.alarm != nil {
		c.alarm.Stop()
	}
	whole := !c.abort.Load() && c.writing.TryLock() // or a write is cut short
	var last []byte
	if whole {
		if last = c.out; !c.shut {
			last = append(last, 0, 0)
		}
		c.out, c.shut = nil, true
		c.writing.Unlock()
	}
	go func() {
		if len(last) > 0 {
			_ = c.stream.SetWriteDeadline(time.Time{}) // it has no failure
			_, _ = c.stream.Write(last)                // the other end may be gone
		}
		_ = c.stream.Close() // it has no failure
	}()
	return nil
}

// SetReadDeadline is as for any connection.
func (c *Conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.deadline = t; c.alarm != nil {
		c.alarm.Stop()
	}
	if !t.IsZero() {
		c.alarm = time.AfterFunc(time.Until(t), func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.changed.Broadcast()
		})
	}
	return nil
}

// SetWriteDeadline is too.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	c.writeBy.Store(&t)
	return c.stream.SetWriteDeadline(t)
}

// SetDeadline sets both.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// LocalAddr returns Local.
func (c *Conn) LocalAddr() net.Addr { return c.Local }

// RemoteAddr returns Remote.
func (c *Conn) RemoteAddr() net.Addr { return c.Remote }

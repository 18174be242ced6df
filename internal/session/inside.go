package session

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/sandbox"
)

// An insideRequest is all that the sandbox can say to its supervisor. Nothing in it can answer or list a question.
type insideRequest struct {
	Path string // of a file to share; empty for an explanation
	PID  int
}

type insideReply struct {
	Explanation Explanation
	Path        string
	Error, Hint string
}

const maxInsideRequest = 8 << 10

func (r *run) serveInside(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var request insideRequest
	if conn.SetDeadline(time.Now().Add(5*time.Second)) != nil || json.NewDecoder(io.LimitReader(conn, maxInsideRequest)).Decode(&request) != nil {
		return
	}
	var reply insideReply
	var err error
	if request.Path == "" {
		reply.Explanation = r.explanation()
	} else if reply.Path, err = r.authority.request(ctx, request, func() bool { return !hungUp(conn) }); err != nil {
		reply = insideReply{Error: err.Error(), Hint: hint.Of(err)}
	}
	if conn.SetDeadline(time.Now().Add(5*time.Second)) == nil {
		_ = json.NewEncoder(conn).Encode(reply) // the asker notices
	}
}

// Inside reports whether this process runs in a sandbox.
func Inside() bool {
	_, err := os.Lstat(sandbox.ControlSocket)
	return err == nil
}

func askSupervisor(ctx context.Context, request insideRequest) (reply insideReply, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", sandbox.ControlSocket)
	if err == nil {
		defer conn.Close()
		err = json.NewEncoder(conn).Encode(request)
	}
	if err == nil {
		err = json.NewDecoder(conn).Decode(&reply)
	}
	if err != nil {
		return reply, fmt.Errorf("asking the session's supervisor: %w", err)
	} else if reply.Error != "" {
		return reply, hint.With(errors.New(reply.Error), reply.Hint)
	}
	return reply, nil
}

// Why asks the supervisor, from inside.
func Why(ctx context.Context) (Explanation, error) {
	reply, err := askSupervisor(ctx, insideRequest{})
	return reply.Explanation, err
}

// RequestShare asks, from inside, for a copy of a path on the host. It returns the copy's path.
func RequestShare(ctx context.Context, name string) (string, error) {
	reply, err := askSupervisor(ctx, insideRequest{name, os.Getpid()})
	return reply.Path, err
}

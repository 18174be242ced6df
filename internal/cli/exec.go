package cli

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/internal/console"
	"github.com/oxpen/oxpen/internal/control"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/workspace"
)

func (a *app) execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:                   "exec SESSION [--] COMMAND [ARG...]",
		Short:                 "Run one more command in a running session",
		DisableFlagsInUseLine: true,
		ValidArgsFunction:     completeSessions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 && args[1] == "--" {
				args = slices.Delete(args, 1, 2)
			}
			if len(args) < 2 || args[0] == "" || cmd.ArgsLenAtDash() == 0 {
				return hint.With(errors.New("exec needs a session and a command"), "as in `oxpen exec SESSION -- bash`")
			}
			s, err := a.find(args[0])
			if err != nil {
				return err
			}
			return about(s, untilListening(s, func() (err error) {
				a.exit, err = a.execIn(cmd.Context(), s, args[1:])
				return err
			}))
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func (a *app) execIn(ctx context.Context, s *workspace.Session, command []string) (exit int, err error) {
	streams, err := console.Open()
	if err != nil {
		return 0, err
	}
	defer func() {
		streams.Leave()
		err = errors.Join(err, streams.Close())
	}()
	request := control.Message{Op: control.Exec, Command: command, Text: a.places.Dir, Term: os.Getenv("TERM")}
	var pipes []int
	for i, stream := range streams.Stdio() {
		if request.Terminals[i], request.Pipes[i] = stream.Terminal, stream.Pipe != nil; stream.Pipe != nil {
			pipes = append(pipes, int(stream.Pipe.Fd()))
		}
	}
	conn, reply, fds, err := clientOf(s).Open(request, pipes...)
	if err != nil || reply.Op != control.Terminal {
		return reply.Code, err
	}
	defer conn.Close()
	var master *os.File
	if len(fds) > 0 {
		master = os.NewFile(uintptr(fds[0]), "the command's terminal")
	}
	streams.AllowClipboard(reply.Clipboard)
	if err := streams.Start(master); err != nil {
		return 0, err
	}
	if reply.Prompts && streams.Interactive() {
		go prompt(ctx, streams, s.String(), clientOf(s), nil)
	}
	go func() {
		for m := (control.Message{Op: control.Ready}); conn.Send(m) == nil; {
			m = control.Message{Op: control.Signal, Signal: <-streams.Signals()}
		}
	}()
	if reply, _, err = conn.Receive(); err != nil {
		return 0, errors.New("its supervisor was killed")
	} else if reply.Failure != nil {
		return 0, reply.Failure
	}
	return reply.Code, nil
}

package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/internal/control"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/workspace"
)

func (a *app) publishCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "publish SESSION [HOST_PORT:]PORT",
		Short:             "Open a running session's server on your loopback, and print its address",
		Args:              exactly("a session", "a port"),
		ValidArgsFunction: completeSessions,
		RunE: func(_ *cobra.Command, args []string) error {
			if _, err := policy.ParsePort(args[1]); err != nil {
				return usageError{err}
			}
			s, err := a.find(args[0])
			if err != nil {
				return err
			}
			address, err := publish(s, args[1])
			if err == nil {
				_, err = fmt.Println(address)
			}
			return err
		},
	}
}

func publish(s *workspace.Session, port string) (address string, err error) {
	err = untilListening(s, func() error {
		reply, err := clientOf(s).Call(control.Message{Op: control.Publish, Text: port})
		address = reply.Text
		return err
	})
	return address, about(s, err)
}

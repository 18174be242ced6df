package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/sandbox"
)

func (a *app) vmCommands() []*cobra.Command {
	vm := &cobra.Command{
		Use:   "vm",
		Short: "Manage what the virtual machine boots from",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageError{hint.With(errors.New("vm needs a command"), "there is `oxpen vm prepare`")}
		},
	}
	vm.AddCommand(a.prepareCommand())
	return []*cobra.Command{vm}
}

func (a *app) prepareCommand() *cobra.Command {
	var change sandbox.Preparation
	cmd := &cobra.Command{
		Use:   "prepare [flags]",
		Short: "Get the VM's kernel and image now; the first run does so by itself",
		Long: `Get the VM's kernel and image now; the first run does so by itself. A download that breaks
off goes on where it stopped. Later runs use what --kernel and --image name, and do not
need the files again. A policy's vm.image comes before --image.`,
		Args:    cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error { return a.locate() },
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, name := range []string{"kernel", "image"} {
				if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
					return usageError{fmt.Errorf("--%s is empty", name)}
				}
			}
			backend, err := a.virtual()
			if err != nil {
				return err
			}
			image, err := a.supervisor().Provision(cmd.Context(), backend, change)
			if err != nil {
				return err
			}
			a.messages.step("", 0, 0)
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "kernel  %s (%s)\nimage   %s (linux/%s)\n",
				text.Safe(image.Kernel), text.Safe(cmp.Or(image.KernelSource, "pinned")), text.Safe(image.Source), image.Arch)
			return err
		},
	}
	cmd.Flags().StringVar(&change.Kernel, "kernel", "", "use this Debian linux-image package `FILE` in place of the pinned one")
	cmd.Flags().StringVar(&change.Image, "image", "", "make `REF|FILE` the default image: a name in a registry, what\ndocker save writes, an OCI layout, or a tar archive of a root")
	cmd.Flags().BoolVar(&change.Update, "update", false, "look up the image again, and have runs install their tools anew")
	cmd.Flags().BoolVar(&change.Forget, "forget", false, "forget what --kernel and --image have chosen")
	return cmd
}

// step shows how far a step of preparing a VM has come: at once, and off a terminal then every five seconds. An empty one ends that.
func (m *messages) step(step string, done, total int64) {
	interval := 5 * time.Second
	if m.terminal {
		interval = 100 * time.Millisecond
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	// It must fit on one line, to be drawn over.
	line := m.paint(cyan, "oxpen:") + " " + text.Abridge(text.Safe(step), 60)
	switch {
	case step == "" || total > 0 && done >= total:
		m.drawn = time.Time{}
		m.clearProgress()
		return
	case m.quiet || total < 0 && !m.terminal || total > 0 && time.Since(m.drawn) < interval:
		return
	case total > 0:
		m.drawn, line = time.Now(), fmt.Sprintf("%s: %d%%", line, done*100/total)
	}
	if m.unclosed = m.terminal; m.terminal {
		fmt.Fprint(m.w, "\r", line, "\x1b[K")
	} else {
		fmt.Fprintln(m.w, line)
	}
}

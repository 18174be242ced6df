package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/internal/text"
)

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	fresh := func() *cobra.Command { return (&app{messages: &messages{}}).rootCommand() }
	commands := 0
	for queue := fresh().Commands(); len(queue) > 0; queue = queue[1:] {
		if queue = append(queue, queue[0].Commands()...); queue[0].Hidden {
			continue
		}
		if commands++; queue[0].Example == "" || queue[0].Short == "" {
			t.Errorf("%s lacks an example or a description", queue[0].CommandPath())
		}
	}
	if commands != len(examples) {
		t.Errorf("there are %d commands, and examples for %d", commands, len(examples))
	}
	for name, lines := range examples {
		for _, line := range lines {
			own := strings.FieldsFunc(line, func(r rune) bool { return r == '|' || r == '>' })[0]
			args, _ := text.Words(own)
			cmd, rest, err := fresh().Find(args)
			if err == nil {
				err = cmd.ParseFlags(rest)
			}
			if err == nil {
				err = cmd.ValidateArgs(cmd.Flags().Args())
			}
			if err != nil || !strings.HasPrefix(cmd.CommandPath(), "oxpen "+name) {
				t.Errorf("oxpen %s: %v", line, err)
			}
		}
	}
}

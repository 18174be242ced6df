package main

import (
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/cli"
)

func TestThePageHasEveryCommandWithItsFlags(t *testing.T) {
	root := cli.Commands()
	got := page(root)
	if _, rest, found := strings.Cut(strings.ReplaceAll(got, ".TP\n\\fB\\-", ""), ".TP\n\\fB"); found {
		t.Errorf("this is shown as a flag: %.40s", rest)
	}
	for queue := root.Commands(); len(queue) > 0; queue = queue[1:] {
		cmd := queue[0]
		if cmd.Name() != "completion" {
			queue = append(queue, cmd.Commands()...)
		}
		_, section, found := strings.Cut(got, ".SS "+escape(cmd.CommandPath()+" "))
		if !found {
			_, section, found = strings.Cut(got, ".SS "+escape(cmd.CommandPath())+"\n")
		}
		if found != cmd.IsAvailableCommand() {
			t.Errorf("%s is in the page: %v", cmd.CommandPath(), found)
		}
		section, _, _ = strings.Cut(section, ".SS ")
		for word := range strings.FieldsSeq(cmd.NonInheritedFlags().FlagUsages()) {
			if found && !strings.Contains(section, escape(word)) {
				t.Errorf("%s lacks %q", cmd.CommandPath(), word)
			}
		}
	}
}

func TestHelpIsNeverTakenForRoff(t *testing.T) {
	if got, want := escape(".git\n.so x\n'a' --b \\n"), "\\&.git\n\\&.so x\n"+`\(aqa\(aq \-\-b \en`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// The page has no date, so that it depends on the source alone.
const head = `.TH OXPEN 1 "" oxpen "User Commands"
.nr HY 0
.nh
.ad l
.SH NAME
oxpen \- %s
.SH SYNOPSIS
.B oxpen
.RI [ COMMAND ]
.RI [ FLAG ...]
.RI [ ARG ...]
.SH DESCRIPTION
A command that oxpen runs sees a copy-on-write view of one checkout and none of your other files,
and reaches only the hosts that you allow.
That view, with a home of its own, is a
.IR session .
The checkout changes only when you apply it.
.PP
.I SESSION
is a name in this checkout, or the start of any session's id.
Left out, it is this checkout's latest.
`

const foot = `.SH EXIT STATUS
.BR run " and " exec
give the command's own; 128+N after signal N; 124 if a limit ended it; 125 if oxpen failed or refused;
126 or 127 if the command cannot be run or found.
The others give 0, 1 for a failure, and 2 for wrong usage.
.SH FILES
.TP
.I $XDG_CONFIG_HOME/oxpen/policy.toml
Your policy, by default in \(ti/.config (on macOS, \(ti/Library/Preferences).
.TP
.I $XDG_STATE_HOME/oxpen
Sessions and their history, by default in \(ti/.local/state (on macOS, \(ti/Library/Application Support).
.TP
.I oxpen.toml
What a repository asks for; see
.BR "oxpen policy trust" .
.SH SEE ALSO
.BR git (1),
and the full manual in
.I share/doc/oxpen
where oxpen is installed, such as /usr.
`

// page is one page for all commands, under the headings of `oxpen --help`.
func page(root *cobra.Command) string {
	var b strings.Builder
	fmt.Fprintf(&b, head, escape(strings.ToLower(root.Short[:1])+root.Short[1:]))
	verbatim(&b, root.Example)
	for _, group := range append(root.Groups(), &cobra.Group{Title: "Other commands"}) {
		fmt.Fprintf(&b, ".SH %s\n", escape(strings.ToUpper(strings.TrimSuffix(group.Title, ":"))))
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID {
				describe(&b, cmd)
			}
		}
	}
	return b.String() + foot
}

func describe(b *strings.Builder, cmd *cobra.Command) {
	if !cmd.IsAvailableCommand() {
		return
	}
	fmt.Fprintf(b, ".SS %s\n", escape(cmd.UseLine()))
	for paragraph := range strings.SplitSeq(strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+".")), "\n\n") {
		// Indented lines are a table or a list.
		if strings.Contains("\n"+paragraph, "\n ") {
			verbatim(b, paragraph)
		} else {
			fmt.Fprintf(b, ".PP\n%s\n", escape(paragraph))
		}
	}
	for line := range strings.Lines(cmd.NonInheritedFlags().FlagUsages()) {
		// A line that is indented further goes on with the flag above it.
		if !strings.HasPrefix(line, strings.Repeat(" ", len("  -x, -"))) {
			flag, usage, _ := strings.Cut(strings.TrimSpace(line), "  ")
			fmt.Fprintf(b, ".TP\n\\fB%s\\fR\n", escape(flag))
			line = usage
		}
		fmt.Fprintln(b, escape(strings.TrimSpace(line)))
	}
	verbatim(b, cmd.Example)
	// Its subcommands are cobra's, and tell how to install what a package already has.
	if cmd.Name() == "completion" {
		return
	}
	for _, sub := range cmd.Commands() {
		describe(b, sub)
	}
}

func verbatim(b *strings.Builder, lines string) {
	fmt.Fprintf(b, ".PP\n.EX\n%s\n.EE\n", escape(lines))
}

// Left alone, these would start a request, or be typeset as characters that a shell does not take.
var escapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.")

func escape(s string) string { return escapes.Replace("\n" + s)[1:] }

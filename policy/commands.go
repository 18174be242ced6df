package policy

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

// A Command is a program about to start.
type Command struct {
	// Paths holds the file as it was named, and then each file that a link leads on to.
	Paths []string
	Args  []string // without the first, which the caller is free to make up
}

// A commandRule is a program and its leading words.
type commandRule struct {
	Entry
	program        string
	words, options []string
}

// irreversible is what the built-in rules ask about. The list is short, because people stop reading questions that come often.
var irreversible = []string{
	"npm publish", "npm unpublish", "pnpm publish", "yarn publish", "bun publish", "cargo publish", "cargo yank",
	"twine upload", "poetry publish", "uv publish", "gem push", "mvn deploy", "mvnw deploy", "gradle publish", "gradlew publish", "dotnet nuget push",
	"docker push", "podman push", "gh release create", "gh release delete", "gh repo delete", "gh pr merge",
	"terraform apply", "terraform destroy", "tofu apply", "tofu destroy", "pulumi up", "pulumi destroy", "cdk deploy", "cdk destroy",
	"kubectl apply", "kubectl delete", "helm install", "helm upgrade", "helm uninstall",
	"fly deploy", "flyctl deploy", "vercel deploy", "netlify deploy", "wrangler deploy", "firebase deploy", "serverless deploy",
}

const notInRule = "*|&;<>\"'`$\x00"

func intoCommands(list *[]commandRule) func(Entry) *problem {
	return func(e Entry) *problem {
		const form = `write a program and its leading words, such as "terraform apply"`
		if strings.ContainsAny(e.Value, notInRule) {
			return problemf("%q holds a pattern or a shell's syntax, which a rule cannot", e.Value).fix(form + "; it covers whatever follows them")
		}
		if fields := strings.Fields(e.Value); len(fields) == 0 || isOption(fields[0]) || strings.Contains(fields[0], "/") && !path.IsAbs(fields[0]) {
			return problemf("%q does not start with a program's name", e.Value).fix(form)
		}
		*list = append(*list, newCommandRule(e))
		return nil
	}
}

func newCommandRule(e Entry) commandRule {
	fields := strings.Fields(e.Value)
	r := commandRule{Entry: Entry{strings.Join(fields, " "), e.Rule}, program: fields[0]}
	for _, field := range fields[1:] {
		if isOption(field) {
			r.options = append(r.options, field)
		} else {
			r.words = append(r.words, field)
		}
	}
	return r
}

// isOption counts rustup's +toolchain too.
func isOption(arg string) bool { return len(arg) > 1 && (arg[0] == '-' || arg[0] == '+') }

// matches errs towards a match, unless the rule allows: which options take a value is not known.
func (r commandRule) matches(c Command, allows bool) bool {
	for i, file := range c.Paths {
		name, args := path.Base(file), c.Args
		if !strings.HasPrefix(name, r.program) && file != r.program || allows && i < len(c.Paths)-1 && disguises(file, c.Paths[len(c.Paths)-1]) {
			continue
		}
		if word, dashed := strings.CutPrefix(name, r.program+"-"); dashed && !allows && slices.Index(r.words, word) == 0 {
			name, args = r.program, append([]string{word}, args...) // git-push is git push
		}
		if (name == r.program || file == r.program) && (allows && surelyLeads(r.words, args) || !allows && mayLead(r.words, args)) && hasOptions(args, r.options) {
			return true
		}
	}
	return false
}

// disguises reports whether link gives one of the system's programs an unrelated name, as `ln -s /bin/rm ls` does.
func disguises(link, file string) bool {
	system := func(name string) bool {
		return slices.Contains([]string{"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/etc/alternatives"}, path.Dir(name))
	}
	return system(file) && !system(link) && !strings.HasPrefix(path.Base(file), path.Base(link))
}

// mayLead reports whether words come first in args, apart from options and what may be their values.
func mayLead(words, args []string) bool {
	// Each reading is at one of the words. All are followed at once.
	at := []int{0}
	for i, arg := range args {
		if isOption(arg) || slices.Contains(at, len(words)) {
			continue
		}
		var next []int
		for _, w := range at {
			if mayBeValue(args, i) {
				next = append(next, w)
			}
			if arg == words[w] {
				next = append(next, w+1)
			}
		}
		at = slices.Compact(next)
	}
	return slices.Contains(at, len(words))
}

func mayBeValue(args []string, i int) bool {
	return i > 0 && isOption(args[i-1]) && !strings.Contains(args[i-1], "=") && !strings.HasPrefix(args[i-1], "--no-") && args[i-1][0] != '+'
}

// takeValues are the options that the common tools put before a subcommand, with a value.
var takeValues = []string{"-C", "-c", "-n", "--git-dir", "--work-tree", "--namespace", "--context", "--kubeconfig", "--prefix", "--cwd", "--manifest-path", "--config"}

// surelyLeads is mayLead for a rule that allows. In `npm --tag test publish`, test is no subcommand.
func surelyLeads(words, args []string) bool {
	for i, arg := range args {
		switch {
		case len(words) == 0:
			return true
		case isOption(arg), i > 0 && slices.Contains(takeValues, args[i-1]) && arg != words[0]:
		case arg != words[0], mayBeValue(args, i) && slices.ContainsFunc(args[i+1:], func(later string) bool { return !isOption(later) }):
			return false
		default:
			words = words[1:]
		}
	}
	return len(words) == 0
}

func dryRun(args []string) bool {
	dry := false
	for _, arg := range args {
		if strings.Contains(arg, "-dry-run") {
			dry = slices.Contains([]string{"--dry-run", "--dry-run=client", "--dry-run=server", "--dry-run=true"}, arg)
		}
	}
	return dry
}

func hasOptions(args, options []string) bool {
	for _, option := range options {
		if !slices.ContainsFunc(args, func(arg string) bool { return arg == option || strings.HasPrefix(arg, option+"=") }) {
			return false
		}
	}
	return true
}

// script returns what an interpreter is asked to run, as in `sh deploy.sh` or `python -m twine`.
func (c Command) script() (Command, bool) {
	interpreter := slices.Contains([]string{"sh", "bash", "dash", "zsh", "node", "python", "ruby", "perl"}, strings.TrimRight(c.Name(), "0123456789."))
	i := slices.IndexFunc(c.Args, func(arg string) bool { return !isOption(arg) })
	if !interpreter || i < 0 || slices.Contains(c.Args[:i], "-c") || slices.Contains(c.Args[:i], "-e") {
		return c, false
	}
	return Command{Paths: []string{c.Args[i], strings.TrimSuffix(c.Args[i], "-cli.js")}, Args: c.Args[i+1:]}, true
}

// findCommand finds the first rule that matches one of the ways to read a command.
func findCommand(rules []commandRule, allows bool, readings ...Command) (Entry, bool) {
	for _, r := range rules {
		if slices.ContainsFunc(readings, func(c Command) bool { return r.matches(c, allows) }) {
			return r.Entry, true
		}
	}
	return Entry{}, false
}

var builtInCommands = func() (rules []commandRule) {
	for _, words := range irreversible {
		rules = append(rules, newCommandRule(Entry{words, builtIn + " commands.ask"}))
	}
	return rules
}()

// DecideCommand gives the verdict on a command. entry is what commands.allow would need, to allow it and its like.
// A command that no rule is about is allowed with an empty Rule.
func (p *Policy) DecideCommand(c Command) (d Decision, entry string) {
	d, entry = p.decideCommandAlone(c)
	for _, b := range p.bounds {
		other, its := b.decideCommandAlone(c)
		// A yes to what one of them asks must not answer the other's questions too.
		switch {
		case other.Verdict == Ask && d.Verdict == Ask:
			entry = narrower(its, entry)
		case other.Verdict == Ask && d.Verdict == Allow:
			entry = narrower(its, p.entryFor(c))
		case other.Verdict == Deny && d.Verdict != Deny:
			entry = its
		}
		d = b.weigh(other, d)
	}
	return d, entry
}

// narrower returns the entry that lies within the other, or none.
func narrower(a, b string) string {
	if strings.HasPrefix(a+" ", b+" ") {
		return a
	} else if strings.HasPrefix(b, a+" ") {
		return b
	}
	return ""
}

func (p *Policy) decideCommandAlone(c Command) (d Decision, entry string) {
	refuse := func(v Verdict, e Entry, reason string) (Decision, string) {
		return Decision{v, e.Rule, fmt.Sprintf("`%s` %s", e.Value, reason), fmt.Sprintf("add %q to commands.allow in the policy", e.Value)}, e.Value
	}
	readings := []Command{c}
	if script, ok := c.script(); ok {
		readings = append(readings, script)
	}
	for _, l := range p.layers {
		if e, ok := findCommand(l.commands.deny, false, readings...); ok {
			d, _ = refuse(Deny, e, "is a denied command")
			d.Hint = "remove it from commands.deny; no other rule overrides that list"
			return d, ""
		}
	}
	fallback := Decision{Verdict: Allow}
	for _, l := range p.layers {
		if e, ok := findCommand(l.commands.ask, false, readings...); ok {
			d, entry = refuse(Ask, e, "needs approval")
			d.Hint = "take it out of commands.ask in the policy"
			return d, entry
		}
		if e, ok := findCommand(l.commands.allow, true, c); ok {
			return Decision{Verdict: Allow, Rule: e.Rule}, ""
		}
		// To allow a script lifts the questions about it, but does not allow its interpreter.
		if _, ok := findCommand(l.commands.allow, true, readings[1:]...); ok {
			readings = readings[:1]
		}
		if l.commands.fallback != nil && fallback.Rule == "" {
			fallback = *l.commands.fallback
		}
	}
	// The built-in rules must not turn an allow-list's refusal into a question.
	if e, ok := findCommand(builtInCommands, false, readings...); ok && !p.alone && fallback.Verdict != Deny && !dryRun(c.Args) && !slices.Contains(c.Args, "--help") {
		return refuse(Ask, e, "cannot be undone from inside the sandbox")
	}
	if fallback.Verdict == Allow || len(c.Paths) == 0 {
		return fallback, ""
	}
	entry = p.entryFor(c)
	d, _ = refuse(fallback.Verdict, Entry{cmp.Or(entry, c.Name()), fallback.Rule}, "is not an allowed command")
	return d, entry
}

// entryFor gives the program's name. If rules ask about some of its uses, it adds the first word, or the entry would override them.
func (p *Policy) entryFor(c Command) string {
	name, asked := c.Name(), builtInCommands
	for _, l := range p.layers {
		asked = slices.Concat(asked, l.commands.ask)
	}
	asked = slices.DeleteFunc(slices.Clone(asked), func(r commandRule) bool { return r.program != name })
	plain := func(word string) bool {
		return !isOption(word) && len(strings.Fields(word)) == 1 && !strings.ContainsAny(word, notInRule)
	}
	switch {
	case !plain(name):
	case len(asked) == 0:
		return name
	case len(c.Args) > 0 && plain(c.Args[0]) && !slices.ContainsFunc(asked, func(r commandRule) bool { return len(r.words) == 0 || r.words[0] == c.Args[0] }):
		return name + " " + c.Args[0]
	}
	return ""
}

// Name is what the program is called, unless a link disguises it.
func (c Command) Name() string {
	if len(c.Paths) == 0 {
		return ""
	}
	file, last := c.Paths[0], c.Paths[len(c.Paths)-1]
	if disguises(file, last) {
		file = last
	}
	return path.Base(file)
}

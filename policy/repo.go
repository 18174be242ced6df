package policy

import (
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// setInRepo takes a key beneath [repo."PATH"].
func (l *Layer) setInRepo(s setting) *problem {
	const form = `write [repo."/path/to/checkout".network] and the like, with the usual keys below`
	if len(s.key) <= 2 && s.kind != unstable.Table {
		return problemf("%s must be a table", s.name()).fix(form)
	} else if len(s.key) == 1 {
		return nil
	}
	root, prob := hostPath(s.key[1])
	if prob != nil {
		return prob.fix(form)
	}
	if root = path.Clean(root); l.repos[root] == nil {
		if l.repos == nil {
			l.repos = map[string]*Layer{}
		}
		l.repos[root] = &Layer{name: l.name}
	}
	if s.key = s.key[2:]; len(s.key) == 0 {
		return nil
	} else if slices.Contains([]string{"repo", "forbid", "test"}, s.key[0]) {
		return problemf("a repo table cannot hold %s", s.key[0]).fix(form)
	}
	table := l.repos[root]
	if prob = table.set(s); prob == nil && len(table.extends) > 0 {
		return problemf("a repo table can extend only built-in presets").fix("extend the file from the checkout's oxpen.toml")
	}
	return prob
}

// Repos lists the checkouts that have a [repo] table in l, as they are written.
func (l *Layer) Repos() (roots []string) {
	for root := range l.repos {
		roots = append(roots, root)
	}
	slices.Sort(roots)
	return roots
}

// Repo returns the table of one of the Repos, as a layer of its own.
func (l *Layer) Repo(root string) *Layer { return l.repos[root] }

// A List is the key of one, with dots.
type List string

// The lists that an answer of "always" adds to.
const (
	AllowedHosts    List = "network.allow"
	AllowedCommands List = "commands.allow"
)

func (list List) key() []string { return strings.Split(string(list), ".") }

// Entries returns what l has in a list.
func (l *Layer) Entries(list List) (entries []Entry) {
	switch list {
	case AllowedHosts:
		return l.allowed
	case AllowedCommands:
		for _, r := range l.commands.allow {
			entries = append(entries, r.Entry)
		}
	}
	return entries
}

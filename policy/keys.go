package policy

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2/unstable"
)

// keys holds those that take one value or a list. The tables of set have fields of their own.
var keys = map[string]func(*Layer, setting) *problem{
	"version": checkVersion,
	"extends": (*Layer).setExtends,

	"files.read":    func(l *Layer, s setting) *problem { return s.each(into(&l.files.Read, hostPath)) },
	"files.write":   func(l *Layer, s setting) *problem { return s.each(into(&l.files.Write, hostPath)) },
	"files.hide":    func(l *Layer, s setting) *problem { return s.each(into(&l.files.Hide, pathPattern)) },
	"files.show":    func(l *Layer, s setting) *problem { return s.each(into(&l.files.Show, pathPattern)) },
	"files.protect": func(l *Layer, s setting) *problem { return s.each(into(&l.files.Protect, pathPattern)) },

	"env.pass": func(l *Layer, s setting) *problem { return s.each(into(&l.env.Pass, variablePattern)) },
	"env.set":  (*Layer).setVariable,

	"network.default": func(l *Layer, s setting) *problem { return s.toFallback(&l.fallback) },
	"network.allow":   func(l *Layer, s setting) *problem { return s.each(l.addAllow) },
	"network.ask":     func(l *Layer, s setting) *problem { return s.each(intoHosts(&l.ask, webPorts...)) },
	"network.deny":    func(l *Layer, s setting) *problem { return s.each(intoHosts(&l.deny)) },
	"network.private": func(l *Layer, s setting) *problem { return s.each(intoHosts(&l.private)) },
	"network.hosts":   (*Layer).setPin,

	"network.registries": (*Layer).setRegistries,
	"network.publish":    (*Layer).setPublish,
	"network.host_ports": (*Layer).setHostPorts,

	"git.push": func(l *Layer, s setting) *problem { return s.each(into(&l.push, refPattern)) },

	"commands.default": func(l *Layer, s setting) *problem { return s.toFallback(&l.commands.fallback) },
	"commands.allow":   func(l *Layer, s setting) *problem { return s.each(intoCommands(&l.commands.allow)) },
	"commands.ask":     func(l *Layer, s setting) *problem { return s.each(intoCommands(&l.commands.ask)) },
	"commands.deny":    func(l *Layer, s setting) *problem { return s.each(intoCommands(&l.commands.deny)) },

	"history.keep":            func(l *Layer, s setting) *problem { return s.toSpan(&l.history.keep) },
	"history.keep_security":   func(l *Layer, s setting) *problem { return s.toSpan(&l.history.keepSecurity) },
	"history.record_terminal": func(l *Layer, s setting) *problem { return s.toSwitch(&l.history.recordTerminal) },
	"history.file_access":     func(l *Layer, s setting) *problem { return s.toSwitch(&l.history.fileAccess) },

	"vm.image":    (*Layer).setImage,
	"vm.packages": func(l *Layer, s setting) *problem { return s.each(into(&l.vm.Packages, packageName)) },

	"approvals.timeout": (*Layer).setTimeout,

	"sandbox.nested":    func(l *Layer, s setting) *problem { return s.toSwitch(&l.nested) },
	"sandbox.clipboard": func(l *Layer, s setting) *problem { return s.toSwitch(&l.clipboard) },
}

var (
	tables = []string{"files", "env", "network", "commands", "approvals", "sandbox", "git", "history", "vm"}
	// openTables have keys of the user's own choosing.
	openTables = []string{"env.set", "network.hosts"}
)

const maxTables = 1000

func (l *Layer) set(s setting) *problem {
	if s.key[0] == "repo" {
		return l.setInRepo(s)
	}
	if max(len(l.limits), len(l.secrets), len(l.servers)) > maxTables {
		return problemf("a file may have %d limits, secrets and servers each", maxTables).fix("let a wildcard stand for many hosts")
	}
	l.settings = append(l.settings, s)
	name := strings.Join(s.key[:min(2, len(s.key))], ".")
	set, known := keys[name]
	if strings.Contains(s.key[0], ".") {
		return problemf("unknown key %q", name).fix("a key in quotes is one word; write it without them")
	}
	switch open := slices.Contains(openTables, name); {
	case name == "network.rule":
		return l.setRule(s)
	case s.key[0] == "secrets":
		return l.setSecret(s)
	case s.key[0] == "mcp":
		return l.setServer(s)
	case s.key[0] == "preset":
		return l.setPreset(s)
	case s.key[0] == "test":
		return l.setTest(s)
	case s.key[0] == "limits":
		return l.setLimit(s)
	case slices.Contains(tables, name), open && len(s.key) == 2:
		if s.kind != unstable.Table {
			return problemf("%s must be a table", name).fix("write [" + name + "] on a line of its own, with its keys below")
		}
		return nil
	case name == "forbid":
		return l.setForbid(s)
	case known && (open || len(s.key) <= 2):
		return set(l, s)
	}
	return problemf("unknown key %q", s.name()).fix(fmt.Sprintf("the nearest valid key is %s", nearestKey(s.name())))
}

func allKeys() []string {
	all := slices.Concat(slices.Sorted(maps.Keys(keys)), tables, []string{"network.rule", "secrets", "mcp", "limits", "forbid", "test"})
	for _, r := range resources {
		all = append(all, "limits."+r)
	}
	return append(all, "limits.hosts")
}

func nearestKey(name string) string {
	typed := strings.ToLower(name)
	typed = typed[:min(len(typed), 100)]
	typed = strings.NewReplacer("blocklist", "deny", "blacklist", "deny", "blocked", "deny", "block", "deny", "whitelist", "allow", "allowlist", "allow", "include", "extends").Replace(typed)
	leaf := typed[strings.LastIndex(typed, ".")+1:]
	candidates := allKeys()
	slices.Reverse(candidates) // so that a bare "allow" is taken for the network's
	return slices.MinFunc(candidates, func(a, b string) int {
		return distance(typed, leaf, a) - distance(typed, leaf, b)
	})
}

// unknownField is for a table whose keys are known, wherever it stands.
func unknownField(s setting, fields []string) *problem {
	leaf := strings.ToLower(s.key[len(s.key)-1])
	if slices.Contains([]string{"version", "extends", "forbid"}, leaf) {
		return problemf("unknown key %q", s.name()).fix("move " + leaf + " above the first table")
	}
	leaf = leaf[:min(len(leaf), 100)]
	nearest := slices.MinFunc(fields, func(a, b string) int { return distance(leaf, leaf, a) - distance(leaf, leaf, b) })
	return problemf("unknown key %q", s.name()).fix("the nearest valid key is " + nearest)
}

// distance also finds the right key under the wrong table, or under none.
func distance(typed, leaf, key string) int {
	return min(levenshtein.ComputeDistance(typed, key),
		2+levenshtein.ComputeDistance(leaf, key[strings.LastIndex(key, ".")+1:]))
}

func checkVersion(_ *Layer, s setting) *problem {
	n, err := strconv.ParseInt(s.text, 0, 64)
	switch {
	case s.kind != unstable.Integer || err != nil || n < 1:
		return problemf("version must be a whole number from 1 up").fix("write version = 1")
	case n > 1:
		return problemf("this file is of policy version %d, and this release of oxpen reads version 1", n).fix("upgrade oxpen")
	}
	return nil
}

package policy_test

import (
	"strings"
	"testing"
)

func TestWarnings(t *testing.T) {
	// Each file is followed by its harmless twin.
	for want, files := range map[string][2]string{
		"network.deny covers it":    {"network = { allow = 'b.a.test', deny = '*.a.test' }", "network = { allow = '*.a.test', deny = 'b.a.test' }"},
		"never decides":             {"network = { ask = '*.b.a.test', deny = '*.a.test' }", "network = { allow = 'a.test', deny = 'a.test:80' }"},
		"network.ask covers it":     {"network = { allow = 'a.test', ask = '*' }", "network = { allow = 'a.test:22', ask = '*' }"},
		"the one at p:1 covers it":  {"network.rule = [{ host = 'a.test', verdict = 'deny' }, { host = 'a.test', methods = 'GET', verdict = 'allow' }]", "network.rule = [{ host = 'a.test', paths = '/a/**', verdict = 'deny' }, { host = 'a.test', verdict = 'allow' }]"},
		"deny covers its host":      {"network = { deny = 'a.test', rule = [{ host = 'a.test', verdict = 'ask' }] }", "network = { deny = 'b.test', rule = [{ host = 'a.test', verdict = 'ask' }] }"},
		"commands.deny covers it":   {"commands = { allow = 'git push', deny = 'git' }", "commands = { allow = 'git', deny = 'git push', default = 'deny' }"},
		"commands.ask covers it":    {"commands = { allow = 'git log', ask = 'git' }", "commands = { allow = 'git', ask = 'git push' }"},
		"part of the shell":         {"commands.deny = 'cd /'", "commands.deny = 'rm /'"},
		"mcp.a.deny covers it":      {"mcp.a = { command = 'a', allow = 'get_a', deny = 'get_*' }", "mcp.a = { command = 'a', allow = 'get_*', deny = 'get_a' }"},
		"for a variable":            {"commands.deny = 'A=1 rm'", "commands.deny = 'rm a=1'"},
		"2048 bytes":                {"limits.memory = 2048", "limits.memory = '2048MB'"},
		"stays as it is":            {"env.set.PATH = '$PATH:/a'", "env.set.PS1 = '$ '"},
		"never shown":               {"files = { show = 'a/.env', hide = 'a/**' }", "files = { show = 'b/.env', hide = 'a/**' }"},
		"never sent":                {"network.deny = 'a.test'\nsecrets.A = { from = 'env:A', hosts = 'a.test' }", "secrets.A = { from = 'env:A', hosts = 'a.test' }"},
		"*.github.io covers hosts":  {"network.allow = '*.github.io'", "network.allow = '*.team.github.io'"},
		"*.amazonaws.com covers":    {"network.allow = '*.amazonaws.com'", "network.allow = ['*.example.com', '*.corp']"},
		"*.co.uk covers":            {"network.allow = '*.co.uk'", "network.allow = '*.example.co.uk'"},
		"the secret A goes to *,":   {"secrets.A = { from = 'env:A', hosts = '*' }", "secrets.A = { from = 'env:A', hosts = '*.example.com' }"},
		"dotfiles":                  {"files.write = '/home/a/.config'", "files.write = ['~/.cache/tool', '~/out']"},
		"such as Docker's":          {"files.write = '/var/run'", "files.write = '/var/data'"},
		"docker.sock holds":         {"files.read = '/var/run/docker.sock'", "files.read = '/var/run/other'"},
		"port 2375":                 {"network.host_ports = 2375", "network.host_ports = 5432"},
		"holds credentials":         {"files.read = '~/.ssh'", "files.read = '~/.config/nvim'"},
		"GITHUB_TOKEN may hand":     {"env.pass = 'GITHUB_TOKEN'", "env.pass = 'CI'"},
		"A looks like a credential": {"env.set.A = 'postgres://a:made-up@db/'", "env.set.A = 'postgres://db/'"},
		"every public host":         {"network.default = 'allow'", "network.default = 'deny'"},
		"Landlock's file rules off": {"repo.'/a'.sandbox.nested = true", "repo.'/a'.sandbox.nested = false"},
	} {
		if got := parse(t, "p", files[0]).Warnings("/home/a"); len(got) != 1 || !strings.Contains(got[0].Message, want) || got[0].Hint == "" || !strings.HasPrefix(got[0].Rule, "p:") {
			t.Errorf("%s: got %+v, want %q", files[0], got, want)
		}
		if got := parse(t, "p", files[1]).Warnings("/home/a"); len(got) > 0 {
			t.Errorf("%s: got %+v", files[1], got)
		}
	}
}

package policy_test

import (
	"strings"
	"testing"

	"github.com/oxpen/oxpen/policy"
)

func TestDecideCommand(t *testing.T) {
	rules := merge(t, `[commands]
deny = ["git push", "rm -rf", "/opt/tool"]
ask = ["make deploy"]
allow = ["make", "cargo publish"]`)
	allowList := merge(t, `[commands]
default = "deny"
allow = ["ls", "sh", "python", "git status"]`)
	// A > leads from a link to its target.
	for p, cases := range map[*policy.Policy]map[string]policy.Verdict{
		rules: {
			"/usr/bin/git push origin":                     policy.Deny,
			"git -C dir -c a=b --no-pager push":            policy.Deny,
			"git -C push push":                             policy.Deny,
			"./innocent>/usr/bin/git push":                 policy.Deny,
			"/usr/lib/git-core/git-push>/usr/bin/git main": policy.Deny,
			"git commit -m push":                           policy.Allow,
			"git stash push":                               policy.Allow,
			"git pushx":                                    policy.Allow,
			"echo git push":                                policy.Allow,
			"rm x -rf":                                     policy.Deny,
			"rm x":                                         policy.Allow,
			"/opt/tool":                                    policy.Deny,
			"/usr/bin/tool":                                policy.Allow,
			"make -j 4 deploy":                             policy.Ask,
			"make test":                                    policy.Allow,
			"x>/usr/bin/npm>/usr/lib/npm-cli.js publish": policy.Ask,
			"npm publish --dry-run":                      policy.Allow,
			"npm publish --dry-run --no-dry-run":         policy.Ask,
			"kubectl apply --dry-run=client":             policy.Allow,
			"node /usr/lib/npm-cli.js publish":           policy.Ask,
			"python3.11 -m twine upload":                 policy.Ask,
			"sh /opt/tool":                               policy.Deny,
			"npm publish --help":                         policy.Allow,
			"npm install":                                policy.Allow,
			"terraform -chdir=infra apply":               policy.Ask,
			"cargo +nightly publish":                     policy.Allow,
		},
		allowList: {
			"/bin/ls -l":        policy.Allow,
			"/bin/sh>/bin/dash": policy.Allow,
			"/r/.venv/bin/python>/usr/bin/python3.11": policy.Allow,
			"git -C dir status":                       policy.Allow,
			"/r/ls>/usr/bin/rm":                       policy.Deny,
			"git -C status push":                      policy.Deny,
			"git --tag status push":                   policy.Deny,
			"git -p push status":                      policy.Deny,
			"git --no-pager status dir":               policy.Allow,
			"git":                                     policy.Deny,
			"npm publish":                             policy.Deny,
		},
	} {
		for line, want := range cases {
			words := strings.Fields(line)
			d, _ := p.DecideCommand(policy.Command{Paths: strings.Split(words[0], ">"), Args: words[1:]})
			if d.Verdict != want || want != policy.Allow && (d.Rule == "" || d.Reason == "" || d.Hint == "") {
				t.Errorf("%s: got %+v, want %s", line, d, want)
			}
		}
	}
}

// An answer of always must not override the rules that ask.
func TestEntryIsNoWiderThanNeeded(t *testing.T) {
	p := merge(t, "commands.default = 'ask'")
	for line, want := range map[string]string{
		"ls -l": "ls", "/tmp/ls>/bin/rm a": "rm", "npm test a": "npm test", "npm publish a": "npm publish", "npm -g": "", "gh release list": "",
	} {
		words := strings.Fields(line)
		if _, got := p.DecideCommand(policy.Command{Paths: strings.Split(words[0], ">"), Args: words[1:]}); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

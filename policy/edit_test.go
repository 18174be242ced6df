package policy_test

import (
	"testing"

	"github.com/oxpen/oxpen/policy"
)

func TestEditKeepsTheRestOfTheFile(t *testing.T) {
	const table = "[repo.\"/r\".network]\nallow = [\"new.test\"]\n"
	for _, c := range []struct{ before, added, removed string }{
		{"", table, "[repo.\"/r\".network]\nallow = []\n"},
		{"# mine\n[network]\nallow = [] # none", "# mine\n[network]\nallow = [] # none\n\n" + table, ""},
		{"repo.'/r'.network.deny = []\n", "repo.'/r'.network.allow = [\"new.test\"]\nrepo.'/r'.network.deny = []\n", ""},
		{"[repo.'/other']\n", "[repo.'/other']\n\n" + table, ""},
		{"[repo.'/r/'] # why\n", "[repo.'/r/'] # why\nnetwork.allow = [\"new.test\"]\n", ""},
		{"[repo.'/r'.network]\ndeny = []\n", "[repo.'/r'.network]\nallow = [\"new.test\"]\ndeny = []\n", ""},
		{"[repo.'/r']\nnetwork = { deny = [] }\n", "[repo.'/r']\nnetwork = { allow = [\"new.test\"], deny = [] }\n", ""},
		{"repo.'/r'.network.allow = [ # none\n]\n", "repo.'/r'.network.allow = [\"new.test\" # none\n]\n", "repo.'/r'.network.allow = [ # none\n]\n"},
		{
			"\ufeff[repo.'/r'.network]\r\nallow = [\r\n  'a.test', # a\r\n]\r\n",
			"\ufeff[repo.'/r'.network]\r\nallow = [\r\n  \"new.test\",\r\n  'a.test', # a\r\n]\r\n",
			"\ufeff[repo.'/r'.network]\r\nallow = [\r\n  'a.test', # a\r\n]\r\n",
		},
		{"repo.'/r'.network.allow = 'a.test' # a\n", "repo.'/r'.network.allow = ['a.test', \"new.test\"] # a\n", ""},
		{"repo.'/r'.network.allow = ['a.test']\n", "repo.'/r'.network.allow = ['a.test', \"new.test\"]\n", "repo.'/r'.network.allow = ['a.test']\n"},
	} {
		edit := policy.Edit{Repo: "/r", List: policy.AllowedHosts, Value: "new.test"}
		for range 2 { // the second time changes nothing
			got, err := edit.Apply("p", []byte(c.before))
			if c.before = string(got); err != nil || c.before != c.added {
				t.Errorf("got %q, %v; want %q", got, err, c.added)
			}
		}
		edit.Remove = true
		if got, err := edit.Apply("p", []byte(c.added)); err != nil || c.removed != "" && string(got) != c.removed {
			t.Errorf("got %q, %v; want %q", got, err, c.removed)
		}
	}
}

// A value comes from the sandbox, and must not be able to write a rule of its own.
func FuzzEditAddsOnlyItsValue(f *testing.F) {
	const breakOut = "\"]\n[network]\ndefault = \"allow\"\n#\\"
	f.Add("/r", "a"+breakOut)
	f.Add("/r"+breakOut, `a\ b]`)
	f.Add("/r", "\xff")
	f.Fuzz(func(t *testing.T, root, value string) {
		data, err := policy.Edit{Repo: root, List: policy.AllowedCommands, Value: value}.Apply("p", nil)
		if err != nil {
			return
		}
		layer, err := policy.Parse("p", data)
		if err != nil {
			t.Fatal(err)
		}
		entries := layer.Repo(root).Entries(policy.AllowedCommands)
		if len(entries) != 1 || entries[0].Value != value || policy.Merge(layer, layer.Repo(root)).Decide(host(t, "a.test"), 443).Verdict != policy.Ask {
			t.Errorf("the file became %q", data)
		}
	})
}

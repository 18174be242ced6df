package agents

import "testing"

func TestAPresetNamesOnlyAPackageOfTheRegistry(t *testing.T) {
	for name, valid := range map[string]bool{
		"agent": true, "@maker/agent@1.2.3-rc.1": true, "agent@^2": true,
		"--prefix=/": false, "a b": false, "../agent": false, "maker/agent": false, "https://example.com/a.tgz": false, "a@file:/x": false,
	} {
		if _, err := parse("agent.toml", []byte("[preset]\nnpm = '"+name+"'")); err == nil != valid {
			t.Errorf("%s: %v", name, err)
		}
	}
}

package policyfile

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/oxpen/oxpen/policy"
)

func TestFetchRefusesWhatNoRuleCanAllow(t *testing.T) {
	for address, refused := range map[string]bool{"169.254.169.254:443": true, "[fd00:ec2::254]:443": true, "0.0.0.0:443": true, "10.0.0.7:443": false, "203.0.113.1:443": false} {
		if err := mayDial(address); (err != nil) != refused {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

// A key without words would be shown as it is written, which is safe but not plain.
func TestEveryKeyHasWords(t *testing.T) {
	var schema struct {
		Definitions map[string]struct{ Properties map[string]json.RawMessage }
	}
	if data, err := os.ReadFile("../../docs/policy.schema.json"); err != nil || json.Unmarshal(data, &schema) != nil || len(schema.Definitions) == 0 {
		t.Fatal("cannot read the schema", err)
	}
	for table, definition := range schema.Definitions {
		for key := range definition.Properties {
			if key = table + "." + key; key == "env.set" || key == "network.hosts" {
				key += ".a"
			}
			if words := WishOf(policy.Statement{Key: key, Value: "true"}).Words; strings.HasPrefix(words, "set "+key) || strings.Contains(words, "%!") {
				t.Errorf("%s is put as %q", key, words)
			}
		}
	}
}

func TestAStoredListingHoldsNoCredential(t *testing.T) {
	layer, err := policy.Parse("p", []byte("env.set = { DB_PASSWORD = 'made-up-1', URL = 'https://a:made-up-2@a.test', MODE = \"a\\tb\" }\nmcp.a.url = 'https://a.test/?token=made-up-3'"))
	if err != nil {
		t.Fatal(err)
	}
	listing := List([]*policy.Layer{layer}, nil, nil)
	if stored := listing.Text(); strings.Contains(stored, "made-up") || !strings.Contains(stored, "env.set.MODE\ta\\tb\tp:1") || len(ParseListing(stored)) != len(listing) {
		t.Errorf("got\n%s", stored)
	}
}

func TestARuleInWords(t *testing.T) {
	for fields, want := range map[string]string{
		`host = "a.test", methods = "delete", verdict = "Deny"`:                  "refuse DELETE requests to a.test",
		`host = "a.test", paths = ["/a", "/b/**"], verdict = "allow"`:            "allow all requests to a.test for /a, /b/**",
		`host = "*", methods = ["GET", "PUT"], verdict = "ask", reason = "safe"`: "ask you about GET, PUT requests to *",
	} {
		if got := WishOf(policy.Statement{Key: "network.rule", Value: fields}).Words; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnotherOrderOfFilesIsAChange(t *testing.T) {
	a, b, top := policy.Statement{Rule: "a.toml:1"}, policy.Statement{Rule: "b.toml:1"}, policy.Statement{Rule: "oxpen.toml:1"}
	if before := []policy.Statement{a, b, top}; !Reordered(before, []policy.Statement{b, a, top}) || Reordered(before, []policy.Statement{b, top}) {
		t.Error("only a swap is a new order")
	}
}

func TestMovingAModelIsPutLastAndPlainly(t *testing.T) {
	names, _ := filepath.Glob("../agents/presets/*.toml")
	variables := 0
	for _, name := range names {
		var file struct {
			Preset struct {
				URLs map[string]string `toml:"base_urls"`
			}
		}
		if data, err := os.ReadFile(name); err != nil || toml.Unmarshal(data, &file) != nil {
			t.Fatal(name, err)
		}
		for variable := range file.Preset.URLs {
			variables++
			w := WishOf(policy.Statement{Key: "env.set." + variable, Value: "https://a.test"})
			if !strings.Contains(w.Words, "your key") || w.Weight() < WishOf(policy.Statement{Key: "files.write"}).Weight() {
				t.Errorf("got %+v", w)
			}
		}
	}
	if variables == 0 {
		t.Error("no preset has a base URL")
	}
}

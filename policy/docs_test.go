package policy

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const schemaFile = "../docs/policy.schema.json"

type schemaNode struct {
	Ref         string `json:"$ref"`
	Description string
	Properties  map[string]*schemaNode
	Definitions map[string]*schemaNode
	Items       *schemaNode
	Others      json.RawMessage `json:"additionalProperties"`
}

func TestSchemaHasTheParsersKeys(t *testing.T) {
	var root schemaNode
	if data, err := os.ReadFile(schemaFile); err != nil || json.Unmarshal(data, &root) != nil {
		t.Fatal("cannot read the schema", err)
	}
	var got []string
	var walk func(prefix string, n *schemaNode)
	walk = func(prefix string, n *schemaNode) {
		if n.Ref != "" {
			n = root.Definitions[strings.TrimPrefix(n.Ref, "#/definitions/")]
		}
		var each schemaNode
		if n.Items != nil {
			each = *n.Items
		}
		_ = json.Unmarshal(n.Others, &each) // it may be false
		fields := maps.Clone(n.Properties)
		if fields == nil {
			fields = each.Properties
		}
		for name, field := range fields {
			if got = append(got, prefix+name); name != "repo" {
				walk(prefix+name+".", field)
			}
		}
	}
	walk("", &root)
	want := append(allKeys(), "repo", "preset")
	for table, fields := range map[string][]string{"network.rule": ruleFields, "secrets": secretFields, "mcp": serverFields, "test": testFields, "limits.hosts": networkResources} {
		for _, field := range fields {
			want = append(want, table+"."+field)
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("the schema has\n%s\nand the parser\n%s", got, slices.Sorted(slices.Values(want)))
	}
}

// TestExamplesLoad reads each TOML block of the docs, each example file and each preset, by the parser and by the schema.
func TestExamplesLoad(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaFile)
	if err != nil {
		t.Fatal(err)
	}
	validate := func(file []byte) error {
		var tree map[string]any
		if err := toml.Unmarshal(file, &tree); err != nil {
			return err
		}
		data, _ := json.Marshal(tree) // TOML holds nothing that JSON cannot
		value, _ := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		return schema.Validate(value)
	}
	examples := 0
	for _, pattern := range []string{"../*.md", "../docs/*.md", "../docs/examples/*.toml", "../internal/agents/presets/*.toml"} {
		names, _ := filepath.Glob(pattern)
		for _, name := range names {
			data, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			blocks := [][][]byte{{nil, data}}
			if strings.HasSuffix(name, ".md") {
				blocks = regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllSubmatch(data, -1)
			}
			for _, block := range blocks {
				examples++
				if _, err := ParseWith(name, block[1], func(_, target string) (string, []byte, error) { return target, nil, nil }); err != nil {
					t.Error(err)
				} else if err := validate(block[1]); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
		}
	}
	if examples < 15 || validate([]byte("network.alow = []")) == nil || validate([]byte("network.default = 'yes'")) == nil {
		t.Errorf("there are only %d examples, or the schema takes anything", examples)
	}
}

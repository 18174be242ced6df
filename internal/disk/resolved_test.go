package disk

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAsListed(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"Library", "cafe\u0301", "Both", "both"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for typed, want := range map[string]string{"LIBRARY": "Library", "Caf\u00e9": "cafe\u0301", "Both": "Both", "both": "both", "new": "new"} {
		if got := asListed(dir, typed); got != want {
			t.Errorf("%+q is listed as %+q, want %+q", typed, got, want)
		}
	}
}

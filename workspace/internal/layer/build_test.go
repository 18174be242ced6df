package layer

import (
	"os"
	"path/filepath"
	"testing"
)

func TestBuildMakesNothingBeneathALink(t *testing.T) {
	for parent, builds := range map[Kind]bool{Dir: true, Symlink: false} {
		outside, mode := t.TempDir(), Stat{Perm: 0o700}
		err := Build(filepath.Join(t.TempDir(), "root"), []Entry{
			{Path: ".", Stat: mode}, {Path: "a", Kind: parent, Data: outside, Stat: mode}, {Path: "a/file", Kind: Content, Stat: mode},
		}, nil)
		if made, _ := os.ReadDir(outside); (err == nil) != builds || len(made) > 0 {
			t.Errorf("beneath kind %d it gives %v, and makes %v outside", parent, err, made)
		}
	}
}

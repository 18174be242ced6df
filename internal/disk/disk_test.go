package disk

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"unicode"

	"golang.org/x/text/cases"
)

func TestFold(t *testing.T) {
	for _, c := range []struct {
		a, b  string
		alike bool
	}{
		{".env", ".ENV", true}, {"caf\u00e9", "CAFE\u0301", true}, {".git", ".G\u200cit\ufeff", true}, {"stra\u00dfe", "STRASSE", true},
		{"key\u017f", "\u212aeys", true}, {"cafe", "caf\u00e9", false}, {"a/b", "ab", false}, {"\xfe", "\xff", false},
	} {
		if alike := Fold(c.a) == Fold(c.b); alike != c.alike {
			t.Errorf("%q and %q fold to %q and %q", c.a, c.b, Fold(c.a), Fold(c.b))
		}
	}
}

func TestFoldJoinsAllThatUnicodeDoes(t *testing.T) {
	full := cases.Fold()
	for r := range rune(0x20000) {
		if name := string(r); unicode.IsGraphic(r) && Fold(name) != Fold(full.String(name)) {
			t.Errorf("%+q is not like %+q", name, full.String(name))
		}
	}
}

func FuzzEscape(f *testing.F) {
	for _, name := range []string{"README.md", "\xff!%+", reserved + "a", reserved + "%2e%2e", reserved + "a%2fb", reserved + "!", opaqueMark} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if back, ok := Unescape(Escape(name)); ok != ValidName(name) || ok && back != name || Fold(Escape(name)) != Escape(name) {
			t.Errorf("%q comes back as %q, %v", name, back, ok)
		}
		if plain, ok := Unescape(name); ok && plain != name && (!ValidName(plain) || Escape(plain) != name) {
			t.Errorf("%q stands for %q", name, plain)
		}
	})
}

func TestFoldsIsNotFooledByHardLinks(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.WriteFile(dir+"/a", nil, 0o600), os.Link(dir+"/a", dir+"/A")); err != nil || Folds(dir) {
		t.Errorf("it ignores case, or %v", err)
	}
}

func TestCloneKeepsHoles(t *testing.T) {
	from, to := filepath.Join(t.TempDir(), "from"), filepath.Join(t.TempDir(), "to")
	f, err := os.Create(from)
	if err != nil {
		t.Fatal(err)
	}
	_, err1 := f.WriteAt([]byte("one"), 1<<20)
	_, err2 := f.WriteAt([]byte("two"), 4<<20)
	if err := errors.Join(err1, err2, f.Truncate(8<<20), f.Close(), Clone(from, to)); err != nil {
		t.Fatal(err)
	}
	want, _ := os.ReadFile(from)
	got, _ := os.ReadFile(to)
	if info, err := os.Stat(to); err != nil || !bytes.Equal(got, want) || info.Sys().(*syscall.Stat_t).Blocks > 1024 {
		t.Errorf("the copy has %d bytes: %+v, %v", len(got), info, err)
	}
	if err := Clone(from, to); !errors.Is(err, os.ErrExist) {
		t.Errorf("over a file: %v", err)
	}
}

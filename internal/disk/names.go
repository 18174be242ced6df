package disk

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Fold gives the same text for all names that some file system takes for one: they differ
// in case, in Unicode form, or by the characters that HFS+ passes over.
func Fold(name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return strings.ToLower(name)
	}
	// x/text/cases would do this, but its initialisation slows every start.
	var folded strings.Builder
	for rest := norm.NFD.String(name); rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		switch {
		case r == utf8.RuneError:
			folded.WriteString(rest[:size])
		case r >= 0x200c && r <= 0x200f, r >= 0x202a && r <= 0x202e, r >= 0x206a && r <= 0x206f, r == 0xfeff:
		case r == 'ß' || r == 'ẞ':
			folded.WriteString("ss")
		case r >= 0xfb00 && r <= 0xfb17, r == 0x149, r == 0x587, r == 0x1e9a: // each is two letters or three
			folded.WriteString(norm.NFKD.String(rest[:size]))
		default:
			folded.WriteRune(unicode.ToLower(unicode.ToUpper(r)))
		}
		rest = rest[size:]
	}
	return norm.NFD.String(folded.String())
}

// Folds reports whether a folder finds its names in another case too.
func Folds(dir string) bool {
	var names []string
	if f, err := os.Open(dir); err == nil {
		names, _ = f.Readdirnames(16) // an empty folder is judged by its own name
		f.Close()
	}
	for _, name := range append(names, "../"+filepath.Base(dir)) {
		other := strings.Map(swapCase, name)
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil && other != name {
			_, err := os.Lstat(filepath.Join(dir, other))
			// Inodes would not tell: hard links share one, and FUSE may give each spelling its own.
			return err == nil && (!Lists(filepath.Join(dir, other)) || !Lists(filepath.Join(dir, name)))
		}
	}
	return false
}

func swapCase(r rune) rune {
	if lower := r | 0x20; lower >= 'a' && lower <= 'z' {
		return r ^ 0x20
	}
	return r
}

// Lists reports whether a folder has a name in just this spelling.
func Lists(name string) bool {
	entries, err := os.ReadDir(filepath.Dir(name))
	for _, entry := range entries {
		if entry.Name() == filepath.Base(name) {
			return true
		}
	}
	return err != nil
}

// reserved begins the names that stand for something else in a portable folder.
const reserved = ".oxpen~"

// Escape gives the name under which a portable folder keeps one that it cannot have as it is.
// No two results are alike to any file system.
func Escape(name string) string {
	var b strings.Builder
	b.WriteString(reserved)
	for _, c := range []byte(name) {
		switch {
		case c >= 'a' && c <= 'z', c >= '0' && c <= '9', c == '.', c == '-', c == '_':
			b.WriteByte(c)
		case c >= 'A' && c <= 'Z':
			b.WriteString("!" + string(rune(c|0x20)))
		default:
			fmt.Fprintf(&b, "%%%02x", c)
		}
	}
	return b.String()
}

// Unescape undoes Escape. It fails for a name of oxpen's own, which stands for none.
func Unescape(stored string) (name string, ok bool) {
	rest, escaped := strings.CutPrefix(stored, reserved)
	if !escaped {
		return stored, true
	}
	parts := strings.Split(rest, "!")
	for i, part := range parts[1:] {
		if part != "" {
			parts[i+1] = strings.ToUpper(part[:1]) + part[1:]
		}
	}
	name, _ = url.PathUnescape(strings.Join(parts, "")) // then it is empty
	return name, ValidName(name) && Escape(name) == stored
}

// MustEscape reports whether a portable folder cannot have a name even if it is empty. APFS takes only
// UTF-8, and only characters that Unicode has assigned.
func MustEscape(name string) bool {
	unassigned := func(r rune) bool {
		return r >= utf8.RuneSelf && !unicode.IsGraphic(r) && !unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co)
	}
	return !utf8.ValidString(name) || strings.ContainsFunc(name, unassigned) || strings.HasPrefix(Fold(name), reserved)
}

// ValidName reports whether Linux takes name for one part of a path.
func ValidName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= 255 && !strings.ContainsAny(name, "/\x00")
}

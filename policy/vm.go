package policy

import "strings"

// VM is the [vm] table. Other backends have no use for it.
type VM struct {
	Image    Entry // an OCI reference, or empty for the default
	Packages []Entry
}

func (l *Layer) setImage(s setting) *problem {
	l.vm.Image.Rule = s.rule
	if prob := s.toText(&l.vm.Image.Value); prob != nil {
		return prob
	} else if !madeOf(l.vm.Image.Value, "./:@") {
		return problemf("%q is not the name of an image", s.text).fix(`write one such as "node:22-bookworm"`)
	}
	return nil
}

func packageName(s string) (string, *problem) {
	if s = strings.TrimSpace(s); !madeOf(s, ".+:=~") {
		return "", problemf("%q is not the name of a package", s).fix(`write one of Debian's in each entry, such as "postgresql-client"`)
	}
	return s, nil
}

// madeOf reports whether s is a name with only these marks in it, which no program could take for an option.
func madeOf(s, marks string) bool {
	return s != "" && s[0] != '-' && !notInName(rune(s[0])) &&
		!strings.ContainsFunc(s, func(r rune) bool { return notInName(r) && !strings.ContainsRune(marks, r) })
}

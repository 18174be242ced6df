// Package mention finds watched paths in a command line.
//
// It goes by the words alone: it follows no link, and reads no script that an argument holds.
package mention

import (
	"iter"
	"path"
	"slices"
	"strings"
)

// Paths are those that are watched, each with all beneath it.
type Paths struct {
	list []string
	set  map[string]bool
	home string
}

// Of takes absolute, clean paths, and the home that ~ stands for.
func Of(paths []string, home string) *Paths {
	p := &Paths{list: paths, set: make(map[string]bool, len(paths)), home: home}
	for _, name := range paths {
		p.set[name] = true
	}
	return p
}

// Holder returns the innermost watched path that is or holds a clean name, or "".
func (p *Paths) Holder(name string) string {
	for ; name != ""; name = name[:max(strings.LastIndexByte(name, '/'), 0)] {
		if p.set[name] {
			return name
		}
	}
	return ""
}

// A Mention is an argument that names a watched path.
type Mention struct {
	Path, Watched string
	Makes         bool // the command would make the file
}

const (
	maxPath = 4096
	// minStem is how much of a name a pattern must spell out. `find -name '*.json'` is after no file in particular.
	minStem = 3
)

// InCommand yields the mentions in args, which starts with the program and runs in dir.
func (p *Paths) InCommand(args []string, dir string) iter.Seq[Mention] {
	return func(yield func(Mention) bool) {
		for i := 1; i < len(args); i++ {
			if leavesOut(args[i]) || leavesOut(args[i-1]) && !strings.Contains(args[i-1], "=") {
				continue
			}
			for _, word := range readings(args[i]) {
				m, ok := p.find(word, dir)
				if m.Makes = ok && makes(args, i); ok && !yield(m) {
					return
				}
			}
		}
	}
}

// leavesOut knows the options by which a command keeps away from a file.
func leavesOut(arg string) bool {
	option, _, _ := strings.Cut(arg, "=")
	return option == "--exclude" || option == "--exclude-dir" || option == "--ignore"
}

// readings gives the whole argument, and the path in --opt=PATH, if=PATH, -oPATH, @PATH and file://PATH.
func readings(arg string) [3]string {
	words := [3]string{arg}
	if _, value, ok := strings.Cut(arg, "="); ok {
		words[1] = value
	} else if len(arg) > 2 && arg[0] == '-' && strings.IndexByte("/~.@", arg[2]) >= 0 {
		words[1] = arg[2:]
	}
	for _, word := range words[:2] {
		for _, lead := range []string{"@", "file://"} {
			if rest, ok := strings.CutPrefix(word, lead); ok {
				words[2] = rest
			}
		}
	}
	return words
}

func makes(args []string, i int) bool {
	switch path.Base(args[0]) {
	case "touch", "mkdir", "tee":
		return true
	case "cp", "mv", "install", "ln":
		return i == len(args)-1
	}
	return false
}

func (p *Paths) find(word, dir string) (Mention, bool) {
	if word == "" || len(word) > maxPath || strings.Contains(word, "\n") {
		return Mention{}, false
	}
	if first, rest, _ := strings.Cut(word, "/"); p.home != "" && slices.Contains([]string{"~", "$HOME", "${HOME}"}, first) {
		word = p.home + "/" + rest
	} else if first != "" {
		word = dir + "/" + word
	}
	name := path.Clean(word)
	if holder := p.Holder(name); holder != "" {
		return Mention{Path: name, Watched: holder}, true
	}
	// A shell hands on a pattern that matches nothing, as in `cat .env*`.
	folder, pattern := path.Split(name)
	if strings.IndexAny(pattern, "*?[") < minStem {
		return Mention{}, false
	}
	for _, watched := range p.list {
		if base, ok := strings.CutPrefix(watched, folder); ok {
			if matches, _ := path.Match(pattern, base); matches {
				return Mention{Path: watched, Watched: watched}, true
			}
		}
	}
	return Mention{}, false
}

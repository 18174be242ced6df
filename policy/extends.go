package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// An Opener returns the file that the one called from extends, and a name for it that is the same
// however it was reached. target is a path, or a URL that ends in #sha256= and the file's hash. The
// Opener must hold what it returns to that hash.
type Opener func(from, target string) (name string, data []byte, err error)

// Files extend one another so deep, and so many in all, at most.
const (
	maxDepth = 8
	maxBases = 32
)

func isURL(target string) bool { return strings.HasPrefix(target, "https://") }

func (l *Layer) setExtends(s setting) *problem {
	return s.each(func(e Entry) (prob *problem) {
		e.Value = strings.TrimSpace(e.Value)
		if name, builtin := strings.CutPrefix(e.Value, "builtin:"); builtin && slices.Contains(toolchainNames, name) {
			l.toolchains.extended = append(l.toolchains.extended, name)
			return nil
		} else if builtin || slices.Contains(toolchainNames, name) {
			return problemf("there is no preset %q", e.Value).fix("extends takes builtin:" + strings.Join(toolchainNames, ", builtin:"))
		}
		if len(l.extends) == maxBases {
			return problemf("more than %d files are extended", maxBases).fix("join some of them")
		} else if e.Value, prob = extendable(e.Value); prob == nil {
			l.extends = append(l.extends, e)
		}
		return prob
	})
}

func extendable(target string) (string, *problem) {
	switch {
	case strings.Contains(target, "://"):
		return pinnedURL(target)
	case strings.Contains(target, `\`):
		return "", problemf("%q has a backslash between folders", target).fix("separate folders with /")
	case !strings.HasSuffix(strings.ToLower(target), ".toml") || strings.ContainsAny(target, ":*\x00"):
		return "", problemf("%q cannot be extended", target).fix(`write "builtin:NAME", the path of one .toml file, or "https://...#sha256=..."`)
	}
	return target, nil
}

// pinnedURL leaves the URL out of its messages, because it may hold a password.
func pinnedURL(target string) (string, *problem) {
	u, err := url.Parse(target)
	if err != nil || u.Scheme != "https" || u.Host == "" || u.User != nil {
		return "", problemf("only an https URL with no user or password can be extended").fix("copy the file into the repository, and extend it by its path")
	}
	u.Fragment = strings.ToLower(u.Fragment)
	digits, pinned := strings.CutPrefix(u.Fragment, "sha256=")
	if sum, err := hex.DecodeString(digits); !pinned || err != nil || len(sum) != sha256.Size {
		return "", problemf("a URL must be pinned, or its owner could change your policy").fix("end it with #sha256= and the 64 digits that sha256sum prints for the file")
	}
	return u.String(), nil
}

// ParseWith is [Parse] for a file that may extend others. Each lies beneath it, the later above the earlier.
func ParseWith(name string, data []byte, open Opener) (*Layer, error) {
	e := extender{open: open}
	l, err := e.parse(name, data)
	if err == nil {
		l.bases = e.bases
	}
	return l, err
}

type extender struct {
	open  Opener
	chain []string // the files that are being read, outermost first
	bases []*Layer // lowest first
}

func (e *extender) parse(name string, data []byte) (*Layer, error) {
	l, prob := parseAlone(name, data)
	if prob != nil {
		return nil, prob
	}
	e.chain = append(e.chain, name)
	defer func() { e.chain = e.chain[:len(e.chain)-1] }()
	for _, target := range l.extends {
		if err := e.extend(name, target); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (e *extender) extend(from string, target Entry) error {
	switch {
	case e.open == nil:
		return problemf("this file can extend only built-in presets").at(target.Rule).fix("copy the other file's rules here")
	case isURL(from) && !isURL(target.Value):
		return problemf("a file from a URL cannot extend one on this machine").at(target.Rule).fix("have it extend a pinned URL")
	case len(e.chain) > maxDepth:
		return problemf("files extend one another more than %d deep", maxDepth).at(target.Rule).fix("let one file list them all")
	}
	name, data, err := e.open(from, target.Value)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", target.Rule, err)
	case slices.Contains(e.chain, name):
		return problemf("these files extend one another in a circle: %s → %s", strings.Join(e.chain, " → "), name).at(target.Rule).fix("remove one of those entries")
	case slices.ContainsFunc(e.bases, func(l *Layer) bool { return l.name == name }):
		return nil
	case len(e.bases) >= maxBases:
		return problemf("more than %d files are extended", maxBases).at(target.Rule).fix("join some of them")
	}
	base, err := e.parse(name, data)
	if err != nil {
		return err
	} else if len(base.repos) > 0 || base.preset != "" {
		return problemf("a file that is extended cannot have a [repo] or [preset] table").at(name).fix("move the table to the file that extends it")
	}
	e.bases = append(e.bases, base)
	return nil
}

// parts lists what l extends and then l itself, lowest first.
func (l *Layer) parts() []*Layer { return append(slices.Clip(l.bases), l) }

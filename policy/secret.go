package policy

import (
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"
)

// A Source is where a secret's value comes from.
type Source string

// The sources, as the key from begins.
const (
	FromEnv     Source = "env"
	FromFile    Source = "file"
	FromCommand Source = "command"
)

// A Secret is one [secrets.NAME] table. It never holds the value.
type Secret struct {
	Name             string // of the variable that gets the placeholder
	Source           Source
	Argument         string   // the variable, path or command
	Hosts            []string // patterns, in one form
	Headers          []string // in lower case; if empty, those that usually carry credentials
	Refresh, Expires time.Duration
	Rule             string

	hosts hostSet
	reach reach
}

// IsFor reports whether a host is one of the secret's.
func (s *Secret) IsFor(host Host, port uint16) bool {
	_, ok := s.hosts.find(host, port)
	return ok
}

// Covers reports whether the secret may be used for a request.
func (s *Secret) Covers(r Request) bool {
	return s.IsFor(r.Host, r.Port) && !slices.ContainsFunc(r.Readings(), func(r Request) bool { return !s.reach.covers(r, true) })
}

// Reach describes those requests.
func (s *Secret) Reach() string { return s.reach.describe(strings.Join(s.Hosts, ",")) }

var secretFields = []string{"from", "hosts", "methods", "paths", "headers", "refresh", "expires"}

func (l *Layer) setSecret(s setting) *problem {
	if len(s.key) <= 2 && s.kind != unstable.Table {
		// The message leaves out the value, which may be the secret itself.
		return problemf("%s must be a table", s.name()).fix(`write [secrets.NAME], with from = "env:NAME" and hosts below; the value stays out of the policy`)
	} else if len(s.key) == 1 {
		return nil
	}
	name := s.key[1]
	if !validVariable(name) || slices.Contains([]string{"HOME", "PATH", "PWD", "OXPEN_SESSION"}, name) {
		return problemf("%q cannot be a secret's variable", name).fix("use letters, digits and underscores, and a name that oxpen does not set")
	}
	i := slices.IndexFunc(l.secrets, func(secret *Secret) bool { return secret.Name == name })
	if i < 0 {
		i, l.secrets = len(l.secrets), append(l.secrets, &Secret{Name: name, Rule: s.rule})
	}
	if len(s.key) == 2 {
		return nil
	} else if len(s.key) > 3 || !slices.Contains(secretFields, s.key[2]) {
		return unknownField(s, secretFields)
	}
	return l.secrets[i].set(s)
}

func (s *Secret) set(field setting) *problem {
	switch field.key[2] {
	case "from":
		return s.setSource(field)
	case "hosts":
		return field.some(func(e Entry) *problem {
			p, prob := parseTarget(e.Value)
			s.hosts.add(p, e.Rule, webPorts...)
			s.Hosts = append(s.Hosts, p.String())
			return prob
		})
	case "methods":
		return s.reach.setMethods(field)
	case "paths":
		return s.reach.setPaths(field)
	case "headers":
		return field.some(func(e Entry) *problem {
			name := strings.ToLower(strings.TrimSpace(e.Value))
			if s.Headers = append(s.Headers, name); !validVariable(name) || name == "host" {
				return problemf("%q is not a header that can carry a secret", e.Value).fix(`write a name such as "X-Api-Key"`)
			}
			return nil
		})
	case "refresh":
		return field.toDuration(&s.Refresh)
	}
	return field.toDuration(&s.Expires)
}

func (s *Secret) setSource(field setting) (prob *problem) {
	kind, argument, _ := strings.Cut(field.text, ":")
	s.Source, s.Argument = Source(strings.ToLower(strings.TrimSpace(kind))), strings.TrimSpace(argument)
	switch {
	case field.kind != unstable.String:
	case s.Source == FromEnv && validVariable(s.Argument), s.Source == FromCommand && s.Argument != "":
		return nil
	case s.Source == FromFile:
		_, prob = hostPath(s.Argument)
		return prob
	}
	return problemf("%s names no source", field.name()).fix(`write "env:NAME", "file:PATH" or "command:COMMAND"; the value stays out of the policy`)
}

func (s *Secret) complete() *problem {
	if s.Source == "" || len(s.Hosts) == 0 {
		return problemf("secrets.%s needs from and hosts", s.Name).fix(`write from = "env:` + s.Name + `" and hosts = ["api.example.com"]`)
	} else if s.Refresh > 0 && s.Source == FromEnv {
		return problemf("secrets.%s cannot be refreshed, because a variable does not change", s.Name).fix("take it from a command or a file, or remove refresh")
	}
	return nil
}

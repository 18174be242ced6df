package policy

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/oxpen/oxpen/internal/text"
)

const (
	// ServerDomain follows a server's name in the sandbox.
	ServerDomain = ".mcp.oxpen"
	// WorkspaceWord stands for the workspace's path in a server's command and argument patterns.
	WorkspaceWord = "${WORKSPACE}"
	// LargestResult is the most that max_result can be.
	LargestResult = 64e6

	defaultMaxResult = 10e6
)

// A Server is one [mcp.NAME] table. It has a Command or a URL.
type Server struct {
	Name      string
	Command   []string
	URL       *url.URL
	Secrets   []Entry // names
	MaxCalls  int64   // of each tool; 0 is no limit
	MaxResult int64   // in bytes
	Rule      string

	host             Host // of the URL
	port             uint16
	allow, ask, deny []Entry
	fallback         *Decision
	arguments        []argumentRule
	bounds           []*Server // others of its name, whose verdicts it cannot loosen
}

// An argumentRule holds one argument of some tools to any of its patterns.
type argumentRule struct {
	tools, name, rule string
	patterns          []string
}

// Address is the URL at which the sandbox reaches the server.
func (s *Server) Address() string { return "http://" + s.Name + ServerDomain + "/" }

// Remote returns where the URL leads.
func (s *Server) Remote() (Host, uint16) { return s.host, s.port }

// Holds reports whether the server names a secret.
func (s *Server) Holds(secret *Secret) bool {
	return slices.ContainsFunc(s.Secrets, func(e Entry) bool { return e.Value == secret.Name })
}

// AgentSecrets returns the secrets that no server names.
func (p *Policy) AgentSecrets() []*Secret {
	return slices.DeleteFunc(slices.Clone(p.Secrets), func(secret *Secret) bool {
		return slices.ContainsFunc(p.Servers, func(s *Server) bool { return s.Holds(secret) })
	})
}

// DecideRemote gives the verdict on oxpen's own connection to a server's URL. To declare it is to allow it, short of a deny.
func (p *Policy) DecideRemote(s *Server) Decision {
	if _, denied := p.denies(s.host, s.port); denied {
		return p.Decide(s.host, s.port)
	}
	// The organisation's hosts are the only ones, but for the servers that it declares itself.
	for _, b := range p.bounds {
		if d := b.decideAlone(s.host, s.port); b.alone && d.Verdict != Allow && !slices.ContainsFunc(b.Servers, func(own *Server) bool { return own.Name == s.Name }) {
			d.Verdict = Deny
			return b.explained(d)
		}
	}
	return Decision{Verdict: Allow, Rule: s.Rule}
}

// DecideTool gives the verdict on a tool by its name alone. Servers differ, so only allow heeds case.
func (s *Server) DecideTool(tool string) Decision {
	d := s.decideToolAlone(tool)
	for _, b := range s.bounds {
		if other := b.DecideTool(tool); other.Verdict < d.Verdict {
			d = other
		}
	}
	return d
}

func (s *Server) decideToolAlone(tool string) Decision {
	name, allowIt := s.Name+"/"+tool, fmt.Sprintf("add %q to mcp.%s.allow in the policy", tool, s.Name)
	if i := slices.IndexFunc(s.deny, func(e Entry) bool { return resemblesTool(e.Value, tool) }); i >= 0 {
		return Decision{Deny, s.deny[i].Rule, name + " is a denied tool", "remove it from mcp." + s.Name + ".deny in the policy"}
	} else if i := slices.IndexFunc(s.ask, func(e Entry) bool { return resemblesTool(e.Value, tool) }); i >= 0 {
		return Decision{Ask, s.ask[i].Rule, name + " needs approval", "move it from mcp." + s.Name + ".ask to allow in the policy"}
	} else if i := slices.IndexFunc(s.allow, func(e Entry) bool { return matchesTool(e.Value, tool) }); i >= 0 {
		return Decision{Verdict: Allow, Rule: s.allow[i].Rule}
	}
	d := *cmp.Or(s.fallback, &Decision{Verdict: Ask, Rule: builtIn + " mcp." + s.Name + ".default"})
	if d.Verdict != Allow {
		d.Reason, d.Hint = name+" is not an allowed tool", allowIt
	}
	return d
}

// DecideCall also holds a call to the argument patterns. values gives an argument as text, or a list's items,
// and nothing if it is missing or of another shape.
func (s *Server) DecideCall(tool, workspace string, values func(argument string) []string) Decision {
	d := s.DecideTool(tool)
	for _, r := range s.arguments {
		if d.Verdict == Deny || !resemblesTool(r.tools, tool) {
			continue
		}
		given := values(r.name)
		if len(given) == 0 || slices.ContainsFunc(given, func(v string) bool { return !r.admits(v, workspace) }) {
			wanted := strings.ReplaceAll(strings.Join(r.patterns, " or "), WorkspaceWord, workspace)
			return Decision{
				Deny, r.rule, fmt.Sprintf("%s/%s needs its argument %q to match %s, with no .. and no escapes", s.Name, tool, r.name, wanted),
				"widen mcp." + s.Name + ".arguments in the policy",
			}
		}
	}
	return d
}

func (r argumentRule) admits(value, workspace string) bool {
	quote := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`)
	return !leadsElsewhere(value) && slices.ContainsFunc(r.patterns, func(pattern string) bool {
		// Some servers take a leading ~ for the home.
		if strings.HasPrefix(value, "~") && !strings.HasPrefix(pattern, "~") {
			return false
		}
		ok, _ := doublestar.Match(strings.ReplaceAll(pattern, WorkspaceWord, quote.Replace(workspace)), value) // it was checked when it was read
		return ok
	})
}

// leadsElsewhere finds what a server might read as another path than the one that a pattern sees.
func leadsElsewhere(value string) bool {
	lower := strings.ToLower(value)
	return strings.ContainsFunc(value, func(r rune) bool { return r == '\\' || r == unicode.ReplacementChar || unicode.IsControl(r) }) ||
		slices.ContainsFunc([]string{"%2e", "%2f", "%5c", "%25", "%00"}, func(escape string) bool { return strings.Contains(lower, escape) }) ||
		slices.Contains(strings.FieldsFunc(value, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`/;?#"'`, r) }), "..")
}

// matchesTool lets * stand for slashes too.
func matchesTool(pattern, tool string) bool {
	ok, _ := path.Match(strings.ReplaceAll(pattern, "/", " "), strings.ReplaceAll(tool, "/", " ")) // it was checked when it was read
	return ok
}

func resemblesTool(pattern, tool string) bool {
	return matchesTool(strings.ToLower(pattern), strings.ToLower(tool))
}

func toolPattern(s string) (string, *problem) {
	if s = strings.TrimSpace(s); s == "" || strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`[]{}\`, r) }) {
		return "", problemf("%q is not a pattern for tools", s).fix(`write a name, in which * stands for any text, such as "list_*"`)
	}
	return s, nil
}

var serverFields = []string{"command", "url", "secrets", "default", "allow", "ask", "deny", "arguments", "max_calls", "max_result"}

func (l *Layer) setServer(s setting) *problem {
	if len(s.key) <= 2 && s.kind != unstable.Table {
		return problemf("%s must be a table", s.name()).fix("write [mcp.NAME], with a command or a url below")
	} else if len(s.key) == 1 {
		return nil
	}
	name := s.key[1]
	if host, err := ParseHost(name + ServerDomain); err != nil || host.name != name+ServerDomain || strings.Contains(name, ".") {
		return problemf("%q cannot be a server's name", name).fix("it becomes part of a host's name, so use lower-case letters, digits and hyphens")
	}
	i := slices.IndexFunc(l.servers, func(server *Server) bool { return server.Name == name })
	if i < 0 {
		i, l.servers = len(l.servers), append(l.servers, &Server{Name: name, Rule: s.rule, MaxResult: defaultMaxResult})
	}
	if len(s.key) == 2 {
		return nil
	} else if remedy := map[string]string{"args": "put them in command, after the program", "env": "list its keys in secrets; other variables come from [env]"}[s.key[2]]; remedy != "" {
		return unknownField(s, serverFields).fix(remedy)
	} else if !slices.Contains(serverFields, s.key[2]) || len(s.key) > 3 && s.key[2] != "arguments" {
		return unknownField(s, serverFields)
	}
	return l.servers[i].set(s)
}

func (s *Server) set(field setting) (prob *problem) {
	switch field.key[2] {
	case "command":
		if field.kind == unstable.String {
			return s.setCommandLine(field)
		}
		return field.some(func(e Entry) *problem {
			if s.Command = append(s.Command, e.Value); s.Command[0] == "" || strings.ContainsRune(e.Value, 0) {
				return problemf("%s is not a command", field.name()).fix(`write command = ["program", "argument"]`)
			}
			return nil
		})
	case "url":
		return s.setURL(field)
	case "secrets":
		return field.each(into(&s.Secrets, func(name string) (string, *problem) {
			if !validVariable(name) {
				return "", problemf("%s holds names of secrets", field.name()).fix("write the NAME of a [secrets.NAME] table; the value stays out of the policy")
			}
			return name, nil
		}))
	case "default":
		return field.toFallback(&s.fallback)
	case "allow":
		return field.each(into(&s.allow, toolPattern))
	case "ask":
		return field.each(into(&s.ask, toolPattern))
	case "deny":
		return field.each(into(&s.deny, toolPattern))
	case "arguments":
		return s.setArgument(field)
	case "max_calls":
		s.MaxCalls, prob = field.amount(Processes)
		return prob
	}
	if s.MaxResult, prob = field.amount(FileSize); prob == nil && s.MaxResult > LargestResult {
		return problemf("%s cannot be over 64 MB", field.name()).fix("lower it")
	}
	return prob
}

func (s *Server) setCommandLine(field setting) *problem {
	var err error
	if s.Command, err = text.Words(field.text); err != nil || strings.ContainsRune(field.text, 0) {
		return problemf("%s is not one program with its arguments", field.name()).fix(`write command = ["program", "argument"]; no shell reads it`)
	}
	return nil
}

func (s *Server) setURL(field setting) *problem {
	// The message leaves out the value, which may hold a key.
	wrong := problemf("%s must be an https URL with no user or password", field.name()).fix(`write url = "https://mcp.example.com/mcp", and name its key in secrets`)
	u, err := url.Parse(strings.TrimSpace(field.text))
	if err != nil || field.kind != unstable.String || u.Scheme != "https" || u.User != nil {
		return wrong
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "443"), 10, 16)
	if err != nil || port == 0 {
		return wrong
	} else if p, prob := parsePattern(u.Hostname()); prob != nil || p.wildcard {
		return wrong
	} else if s.host = p.host; !strings.EqualFold(u.Hostname(), s.host.name) {
		u.Host = strings.TrimSuffix(s.host.WithPort(uint16(port)), ":443")
	}
	s.URL, s.port = u, uint16(port)
	return nil
}

func (s *Server) setArgument(field setting) *problem {
	const depth = len([...]string{"mcp", "NAME", "arguments", "TOOL", "ARGUMENT"})
	if len(field.key) < depth && field.kind == unstable.Table {
		return nil
	} else if len(field.key) != depth || field.kind != unstable.String && field.kind != unstable.Array {
		return problemf("%s must give patterns for a tool's arguments", field.name()).fix(`write arguments = { TOOL = { ARGUMENT = "pattern" } }, or a list of patterns`)
	}
	tools, prob := toolPattern(field.key[3])
	if prob != nil {
		return prob
	}
	r := argumentRule{tools: tools, name: field.key[4], rule: field.rule}
	add := func(e Entry) *problem {
		if r.patterns = append(r.patterns, e.Value); !doublestar.ValidatePattern(e.Value) {
			return problemf("%q is not a pattern", e.Value).fix(`write one such as "web-*" or "` + WorkspaceWord + `/docs/**"`)
		}
		return nil
	}
	if field.kind == unstable.String {
		prob = add(Entry{Value: field.text})
	} else {
		prob = field.some(add)
	}
	s.arguments = append(s.arguments, r)
	return prob
}

func (s *Server) complete() *problem {
	if (s.URL == nil) == (s.Command == nil) {
		return problemf("mcp.%s needs either a command or a url", s.Name).fix(`write command = ["program"] or url = "https://mcp.example.com/mcp"`)
	}
	return nil
}

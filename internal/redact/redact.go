// Package redact takes credentials out of text. It knows them by their shape
// or their label, so it can miss one.
package redact

import (
	"regexp"
	"strings"
	"sync"
)

// Mark stands where a credential was.
const Mark = "[redacted]"

// WithoutUserinfo removes passwords and tokens from the URLs in s. An SSH URL keeps its user.
func WithoutUserinfo(s string) string {
	var out strings.Builder
	for {
		before, rest, ok := strings.Cut(s, "://")
		out.WriteString(before)
		if !ok {
			return out.String()
		}
		out.WriteString("://")
		authority := rest[:strings.IndexAny(rest+"/", "/ \t\n")]
		at := strings.LastIndex(authority, "@")
		if at >= 0 && (!strings.HasSuffix(before, "ssh") || strings.Contains(authority[:at], ":")) {
			rest = rest[at+1:]
		}
		s = rest
	}
}

const label = `(?:token|secret|passw(?:or)?d|passphrase|api[-_]?key|access[-_]?key|private[-_]?key|credentials?)`

const tokenClues = "sk-|sk_|ghp_|gho_|ghs_|ghu_|github_pat|glpat|xox|npm_|akia|asia|aiza|eyj"

// A shape keeps its first group and loses the rest. Its clues spare most text the search, and most runs the compiling.
type shape struct {
	clues []string // in lower case
	re    func() *regexp.Regexp
}

func newShape(clues, expr string) shape {
	return shape{strings.Split(clues, "|"), sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })}
}

var (
	shapes = []shape{
		newShape("://", `(://[^/\s:@]*:)[^/\s]+(@)`),
		newShape("authorization|cookie", `(?i)((?:authorization|cookie)["']?:\s*["']?(?:(?:bearer|basic|token) +)?)[^"'\n]+`),
		newShape("bearer ", `(?i)(bearer +)[\w.~+/=-]{8,}`),
		newShape("token|secret|pass|key|credential", `(?i)(`+label+`(?:_\w+)?["']?(?:=|: *)|--[\w-]*`+label+` +)(?:"[^"]*"|'[^']*'|[^\s"'&;-][^\s"'&;]*)`),
		newShape("-u |--user", `((?:^| )(?:-u|--user)[ =]["']?[^\s:]*[^\s:\d][^\s:]*:)[^\s"']+`),
		newShape(tokenClues,
			`()\b(?:(?:sk-|sk_live_|sk_test_|gh[posu]_|github_pat_|glpat-|xox[abprs]-|AIza)[\w-]{16,}|npm_[A-Za-z0-9]{36}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)`),
		newShape("private key", `(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----).*`),
	}
	secretFlag = newShape("token|secret|pass|key|credential", `(?i)^--?[\w-]*`+label+`$`)
)

func (s shape) suspects(lower string) bool {
	for _, clue := range s.clues {
		if strings.Contains(lower, clue) {
			return true
		}
	}
	return false
}

// Text replaces each credential in s with [Mark].
func Text(s string) string {
	lower := strings.ToLower(s)
	for _, shape := range shapes {
		if shape.suspects(lower) {
			s = shape.re().ReplaceAllString(s, "${1}"+Mark+"${2}")
		}
	}
	return s
}

// Tokens replaces only what is a credential by its shape, and so leaves prose and code as they are.
func Tokens(s, mark string) string {
	lower := strings.ToLower(s)
	for _, shape := range []shape{shapes[0], shapes[len(shapes)-2], shapes[len(shapes)-1]} {
		if shape.suspects(lower) {
			s = shape.re().ReplaceAllString(s, "${1}"+mark+"${2}")
		}
	}
	return s
}

// Args is [Text] for a command line, where a flag and its value may be apart.
func Args(args []string) []string {
	out := make([]string, len(args))
	flag := ""
	for i, arg := range args {
		switch {
		case secretFlag.suspects(strings.ToLower(flag)) && secretFlag.re().MatchString(flag) && !strings.HasPrefix(arg, "-"):
			out[i] = Mark
		case flag == "-u" || flag == "--user":
			out[i] = strings.TrimPrefix(Text("-u "+arg), "-u ")
		default:
			out[i] = Text(arg)
		}
		flag = arg
	}
	return out
}

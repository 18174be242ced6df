package tui

import (
	"path"
	"slices"
	"strings"
)

// A token says how a byte of source text is coloured.
type token uint8

const (
	otherToken token = iota
	keywordToken
	stringToken
	numberToken
	commentToken
)

// A language is what it takes to colour one. A library of full lexers costs 8 ms at each start of oxpen.
type language struct {
	files    string   // endings and whole names
	comment  string   // to the end of the line
	block    string   // a comment's two marks
	quotes   string   // of strings on one line
	long     []string // of strings that can span lines
	keywords string
}

const (
	flow   = "if else for while do switch case default break continue return goto true false "
	inC    = flow + "struct union enum typedef const static extern inline void int char long short float double unsigned signed sizeof "
	object = "class interface extends implements public private protected abstract final new this super try catch finally throw null import "
)

var languages = []language{
	{".go go.mod", "//", "/* */", `"'`, []string{"`"}, flow + "func package import var const type struct interface map chan range go defer select fallthrough nil"},
	{".js .jsx .mjs .cjs .ts .tsx .mts .vue .svelte", "//", "/* */", `"'`, []string{"`"}, flow + object + "function const let var export from as async await yield typeof instanceof in of type enum undefined static readonly"},
	{".py .pyi .bzl", "#", "", `"'`, []string{`"""`, "'''"}, "if elif else for while break continue return def class import from as with try except finally raise pass lambda yield async await in is not and or global assert del match None True False"},
	{".rs", "//", "/* */", `"`, nil, flow + "fn let mut pub use mod impl trait struct enum match loop where async await move ref self Self crate unsafe const static type dyn as in"},
	{".c .h .cc .cpp .cxx .hpp .m .mm .cu .zig .proto", "//", "/* */", `"'`, nil, inC + object + "include define ifdef ifndef endif template typename namespace using virtual auto bool nullptr message fn pub"},
	{".java .kt .kts .scala .cs .swift .dart .groovy .gradle", "//", "/* */", `"'`, []string{`"""`}, inC + object + "package namespace using var val let fun func def override boolean bool throws async await in is nil guard when object"},
	{".php", "//", "/* */", `"'`, nil, flow + object + "function echo foreach as use namespace static const"},
	{".rb .rake .ex .exs .cr gemfile rakefile", "#", "", `"'`, nil, "if elsif else unless while until for do end case when def defp defmodule class module begin rescue ensure return yield require self nil true false fn"},
	{".sh .bash .zsh .fish .envrc .mk makefile dockerfile", "#", "", `"'`, nil, "if then elif else fi for in while until do done case esac function return exit export local set FROM RUN COPY CMD ENV ARG WORKDIR ENTRYPOINT"},
	{".yaml .yml .toml .ini .cfg .conf .tf .hcl .nix .gitignore", "#", "", `"'`, nil, "true false null"},
	{".json .jsonc .json5", "//", "/* */", `"`, nil, "true false null"},
	{".css .scss .less", "", "/* */", `"'`, nil, "important media import"},
	{".html .htm .xml .svg", "", "<!-- -->", `"`, nil, ""},
	{".md .mdx", "", "<!-- -->", "`", nil, ""},
	{".sql", "--", "/* */", `"'`, nil, "SELECT FROM WHERE INSERT INTO VALUES UPDATE SET DELETE CREATE ALTER DROP TABLE INDEX JOIN ON AND OR NOT NULL AS ORDER GROUP BY PRIMARY KEY"},
	{".lua .hs .elm", "--", "", `"`, nil, "if then else elseif end for while do function local return nil true false and or not where let in case of data type import module"},
}

// A lexer colours the lines of one side of a hunk, in order.
type lexer struct {
	*language
	keywords map[string]bool
	closer   string // of the comment or string that is open
	open     token
}

// lexerFor returns one without a language if it knows none for the file.
func lexerFor(name string) lexer {
	base := strings.ToLower(path.Base(name))
	for i := range languages {
		l := &languages[i]
		if files := strings.Fields(l.files); slices.Contains(files, base) || slices.Contains(files, path.Ext(base)) {
			keywords := map[string]bool{}
			for word := range strings.FieldsSeq(l.keywords) {
				keywords[word] = true
			}
			return lexer{language: l, keywords: keywords}
		}
	}
	return lexer{}
}

func inWord(b byte) bool {
	return b == '_' || b >= 0x80 || b >= '0' && b <= '9' || b|0x20 >= 'a' && b|0x20 <= 'z'
}

// tokens gives each byte's, or nil.
func (l *lexer) tokens(line string) []token {
	if l.language == nil {
		return nil
	}
	tokens := make([]token, len(line))
	for at := 0; at < len(line); {
		kind, n := l.next(line, at)
		for end := at + n; at < end; at++ {
			tokens[at] = kind
		}
	}
	return tokens
}

func (l *lexer) next(line string, at int) (token, int) {
	rest := line[at:]
	opener, closer, _ := strings.Cut(l.block, " ")
	switch long := slices.IndexFunc(l.long, func(quote string) bool { return strings.HasPrefix(rest, quote) }); {
	case l.closer != "":
		end := strings.Index(rest, l.closer)
		if end < 0 {
			return l.open, len(rest)
		}
		end, l.closer = end+len(l.closer), ""
		return l.open, end
	case l.comment != "" && strings.HasPrefix(rest, l.comment) && (at == 0 || l.comment != "#" || line[at-1] == ' '):
		return commentToken, len(rest)
	case opener != "" && strings.HasPrefix(rest, opener):
		l.closer, l.open = closer, commentToken
		return commentToken, len(opener)
	case long >= 0:
		l.closer, l.open = l.long[long], stringToken
		return stringToken, len(l.closer)
	case strings.IndexByte(l.quotes, rest[0]) >= 0:
		return quoted(rest)
	}
	n := 0
	for n < len(rest) && inWord(rest[n]) {
		n++
	}
	if l.keywords[rest[:n]] {
		return keywordToken, n
	} else if rest[0] >= '0' && rest[0] <= '9' && l.language.keywords != "" {
		return numberToken, n
	}
	return otherToken, max(n, 1)
}

// quoted takes a quote that is not closed soon for an apostrophe.
func quoted(rest string) (token, int) {
	for i := 1; i < min(len(rest), 1000); i++ {
		switch rest[i] {
		case '\\':
			i++
		case rest[0]:
			return stringToken, i + 1
		}
	}
	return otherToken, 1
}

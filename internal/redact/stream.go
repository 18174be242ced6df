package redact

import "bytes"

// A Span is where a stream's text has a credential.
type Span struct {
	From, To int
	// Unsure is true of what ends the text and may yet become one. It must wait for more.
	Unsure bool
}

// beginnings match, in their first group, the start of what shapes would match if it were whole.
var beginnings = []shape{
	newShape("://", `://[^/\s:@]*:([^/\s]+)$`),
	newShape("bearer ", `(?i)bearer +([\w.~+/=-]+)$`),
	newShape("token|secret|pass|key|credential", `(?i)(?:`+label+`(?:_\w+)?["']?(?:=|: *)|--[\w-]*`+label+` +)("[^"]*|'[^']*)$`),
	newShape(tokenClues, `\b((?:sk-|sk_|gh[posu]_|github_pat|glpat|xox[abprs]|AIza|npm_|A[KS]IA|eyJ)[\w.-]*)$`),
}

// Shaped finds the credentials that [Text] would, line by line, in text that may go on.
// Of a private key it finds only the lines that encode it, and it looks no further than its end.
func Shaped(text []byte) (spans []Span) {
	lower := lowerASCII(text)
	for _, shape := range shapes[:len(shapes)-1] {
		shape.eachLine(lower, func(from, to int) {
			for _, m := range shape.re().FindAllSubmatchIndex(text[from:to], -1) {
				if len(m) > 4 {
					m[1] = m[4]
				}
				if !isComplaint(text[from:from+m[3]], m[2]) && !prose.re().Match(text[max(from+m[2]-1, from):to]) {
					spans = append(spans, Span{From: from + m[3], To: from + m[1]})
				}
			}
		})
	}
	const longest = 8 << 10 // of a beginning
	last := max(bytes.LastIndexByte(text, '\n')+1, len(text)-longest)
	for _, shape := range beginnings {
		if shape.suspects(string(lower[last:])) {
			if m := shape.re().FindSubmatchIndex(text[last:]); m != nil {
				spans = append(spans, Span{last + m[2], len(text), true})
			}
		}
	}
	return append(spans, privateKeys(text)...)
}

// prose is a sentence about credentials, from the space before that word. No other label is excused: a password may be a word.
var prose = newShape("", `^ credentials: [a-z]{1,8} [a-z]+ [a-z]`)

// isComplaint tells a label that is the end of a path, as in "cat: ~/.aws/credentials: No such file".
func isComplaint(before []byte, label int) bool {
	word := before[bytes.LastIndexByte(before[:label], ' ')+1:]
	return bytes.HasSuffix(word, []byte(": ")) && bytes.ContainsRune(word, '/') && !bytes.ContainsAny(word[:len(word)-2], `:"'`)
}

// eachLine calls f once for each line that has a clue.
func (s shape) eachLine(lower []byte, f func(from, to int)) {
	var seen map[int]bool
	for _, clue := range s.clues {
		for at := 0; ; {
			i := bytes.Index(lower[at:], []byte(clue))
			if i < 0 {
				break
			}
			from, to := bytes.LastIndexByte(lower[:at+i], '\n')+1, len(lower)
			if end := bytes.IndexByte(lower[at+i:], '\n'); end >= 0 {
				to = at + i + end
			}
			if at = to; seen == nil {
				seen = map[int]bool{}
			}
			if !seen[from] {
				seen[from] = true
				f(from, to)
			}
		}
	}
}

// maxKey is how far after its first line a private key is looked for.
const maxKey = 8 << 10

// keyText passes over what an editor or a diff draws around a key.
var keyText = newShape("", `(?m)[A-Za-z0-9+/=]{16,}|^[A-Za-z0-9+/=]+$|[A-Za-z0-9+/=]+\z`).re

// privateKeys gives an empty span at the first line of a key that has not ended, so that the line is kept in sight.
func privateKeys(text []byte) (spans []Span) {
	const header = "PRIVATE KEY-----"
	for at := 0; ; {
		i := bytes.Index(text[at:], []byte(header))
		if i < 0 {
			return spans
		}
		begin := bytes.LastIndex(text[max(at+i-40, 0):at+i], []byte("-----BEGIN "))
		if begin < 0 {
			at += i + len(header)
			continue
		}
		begin, at = begin+max(at+i-40, 0), at+i+len(header)
		body, _, ended := bytes.Cut(text[at:min(at+maxKey, len(text))], []byte("-----END"))
		open := !ended && len(body) < maxKey
		for _, m := range keyText().FindAllIndex(body, -1) {
			spans = append(spans, Span{at + m[0], at + m[1], open && m[1] == len(body) && m[1]-m[0] < 16})
		}
		if at += len(body); open {
			spans = append(spans, Span{From: begin, To: begin})
		}
	}
}

// Known finds a secret in text that may go on, also where spaces or line breaks have come into it.
func Known(text []byte, secret string) (spans []Span) {
	// A line that only ends in a secret's first letters would else wait for the next.
	const telling = 4
	wanted := bytes.Join(bytes.Fields([]byte(secret)), nil)
	for from := 0; len(wanted) > 0; from++ {
		i := bytes.IndexByte(text[from:], wanted[0])
		if i < 0 {
			break
		}
		from += i
		to, matched := from, 0
		for ; to < len(text) && matched < len(wanted); to++ {
			if text[to] == wanted[matched] {
				matched++
			} else if text[to] != ' ' && text[to] != '\n' {
				break
			}
		}
		if matched == len(wanted) {
			spans = append(spans, Span{From: from, To: to})
		} else if to == len(text) && (matched >= telling || matched == to-from) {
			spans = append(spans, Span{from, to, true})
		}
	}
	return spans
}

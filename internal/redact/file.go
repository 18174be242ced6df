package redact

import (
	"slices"
	"strings"
)

// assigned is a long word that follows a label. It is a credential only if it mixes letters and digits, as few names do.
var assigned = newShape("token|secret|pass|key|credential|authorization|bearer ",
	`(?i)(?:(?:`+label+`(?:_\w+)?|authorization)["']?[ \t]*(?::=|=>|[=:])[ \t]*["']?(?:(?:bearer|basic|token) +)?|bearer +)([\w+/~-]{16,}=*)`)

// File replaces the credentials in a file's content with [Mark]. Unlike [Text] it leaves alone code that only
// handles them, and all that follows a private key, since a reviewer must be able to read the rest.
func File(content string) string {
	data := []byte(content)
	lower := lowerASCII(data)
	spans := privateKeys(data)
	for i, shape := range []shape{assigned, shapes[0], shapes[len(shapes)-2]} {
		shape.eachLine(lower, func(from, to int) {
			for _, m := range shape.re().FindAllSubmatchIndex(data[from:to], -1) {
				switch {
				case i == 0:
					if value := content[from+m[2] : from+m[3]]; strings.ContainsAny(value, "0123456789") && strings.Trim(value, "0123456789_") != "" {
						spans = append(spans, Span{From: from + m[2], To: from + m[3]})
					}
				case len(m) > 4:
					spans = append(spans, Span{From: from + m[3], To: from + m[4]})
				default:
					spans = append(spans, Span{From: from + m[3], To: from + m[1]})
				}
			}
		})
	}
	slices.SortFunc(spans, func(a, b Span) int { return a.From - b.From })
	var out strings.Builder
	at := 0
	for _, s := range spans {
		if s.From >= at && s.To > s.From {
			out.WriteString(content[at:s.From] + Mark)
			at = s.To
		} else if s.From < at {
			at = max(at, s.To)
		}
	}
	if at == 0 {
		return content
	}
	return out.String() + content[at:]
}

// lowerASCII moves no byte, as bytes.ToLower would after some letters.
func lowerASCII(text []byte) []byte {
	lower := slices.Clone(text)
	for i, b := range lower {
		if 'A' <= b && b <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return lower
}

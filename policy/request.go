package policy

import (
	"cmp"
	"errors"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A Request is an HTTP request as rules and secrets see it.
type Request struct {
	Host   Host
	Port   uint16
	Method string
	// Overrides are the methods that its headers or query ask the server to take it for.
	Overrides []string
	// Path is decoded, and has no parameters, empty segments or dot segments.
	Path string
	// literal is Path with its dot segments, which not every server resolves.
	literal string
}

// NewRequest takes a request's target as it is on the wire: a path, with any query.
func NewRequest(host Host, port uint16, method, target string) (Request, error) {
	target, _, _ = strings.Cut(target, "?")
	decoded, err := url.PathUnescape(target)
	if err != nil || strings.Contains(target, "#") || strings.ContainsFunc(decoded, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return Request{}, errors.New("its path has a broken escape, a fragment or a control character")
	}
	if !strings.HasPrefix(target, "/") {
		return Request{}, errors.New("its path does not begin with a slash")
	}
	var segments []string
	for segment := range strings.FieldsFuncSeq(decoded, func(r rune) bool { return r == '/' || r == '\\' }) {
		if segment, _, _ = strings.Cut(segment, ";"); segment != "" {
			segments = append(segments, segment)
		}
	}
	literal := "/" + strings.Join(segments, "/")
	// Servers count such segments differently, so it is not known which one a .. takes away.
	if slices.Contains(segments, "..") && (strings.ContainsAny(target, `%\;`) || strings.Contains(target, "//")) {
		return Request{}, errors.New("its path has .. beside an escape, a backslash, a semicolon or an empty segment")
	}
	return Request{Host: host, Port: port, Method: method, Path: path.Clean(literal), literal: literal}, nil
}

// Readings lists the request, and then the same with each of its overrides for its method.
func (r Request) Readings() []Request {
	readings := []Request{r}
	for _, r.Method = range r.Overrides {
		readings = append(readings, r)
	}
	return readings
}

// A reach says which of a host's requests something is about. An empty list is all.
type reach struct {
	methods, paths []string
}

// covers errs towards a match, unless it permits: servers differ on case and on dot segments.
func (c reach) covers(r Request, permits bool) bool {
	if len(c.methods) > 0 && !slices.Contains(c.methods, r.Method) && (permits || !slices.Contains(c.methods, strings.ToUpper(r.Method))) {
		return false
	}
	return len(c.paths) == 0 || slices.ContainsFunc(c.paths, func(pattern string) bool {
		if permits {
			return doublestar.MatchUnvalidated(pattern, r.Path) && doublestar.MatchUnvalidated(pattern, r.literal)
		}
		pattern = strings.ToLower(pattern)
		return doublestar.MatchUnvalidated(pattern, strings.ToLower(r.Path)) || doublestar.MatchUnvalidated(pattern, strings.ToLower(r.literal))
	})
}

func (c reach) describe(hosts string) string {
	return cmp.Or(strings.Join(c.methods, ","), "any") + " " + hosts + strings.Join(c.paths, " ")
}

// methods are all that are in use, since a misspelt one would turn its rule off.
const methods = "GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY PURGE LIST LINK UNLINK SEARCH REPORT PROPFIND PROPPATCH MKCOL MKCALENDAR COPY MOVE MERGE LOCK UNLOCK ACL"

func (c *reach) setMethods(s setting) *problem {
	return s.some(func(e Entry) *problem {
		method := strings.ToUpper(strings.TrimSpace(e.Value))
		if c.methods = append(c.methods, method); !slices.Contains(strings.Fields(methods), method) {
			return problemf("%q is not an HTTP method", e.Value).fix(`write one such as "GET" in each entry; without methods, all are covered`)
		}
		return nil
	})
}

func (c *reach) setPaths(s setting) *problem {
	return s.some(func(e Entry) *problem {
		pattern, err := url.PathUnescape(strings.TrimSpace(e.Value))
		if err != nil || !strings.HasPrefix(pattern, "/") || strings.ContainsAny(pattern, `?#;\`) || !doublestar.ValidatePattern(pattern) ||
			slices.Contains(strings.Split(pattern, "/"), "..") {
			return problemf("%q is not a path pattern", e.Value).fix(`write one such as "/repos/*/issues" or "/repos/**", with no host or query`)
		}
		c.paths = append(c.paths, path.Clean(pattern))
		return nil
	})
}

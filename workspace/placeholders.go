package workspace

import (
	"slices"
	"strings"
)

// NotePlaceholders tells a locked session which texts stand for secrets in it, by the secrets' names.
func (s *Session) NotePlaceholders(issued map[string]string) error {
	all := cloned(s.rec.Placeholders)
	for name, placeholder := range issued {
		all[placeholder] = name
	}
	if len(all) == len(s.rec.Placeholders) {
		return nil
	}
	s.rec.Placeholders = all
	return s.save(false)
}

// Placeholders lists the text files in Files that hold one.
func (c *Changes) Placeholders() (found []Skip) {
	if len(c.session.rec.Placeholders) == 0 {
		return nil
	}
	for _, f := range c.Files {
		data, _, _ := f.after.text() // apply says why one cannot be read
		var names []string
		for placeholder, name := range c.session.rec.Placeholders {
			if strings.Contains(data, placeholder) {
				names = append(names, name)
			}
		}
		if slices.Sort(names); len(names) > 0 {
			found = append(found, Skip{Path: f.Path, Reason: "it holds the placeholder of " + strings.Join(slices.Compact(names), " and ") + ", which works only in the session"})
		}
	}
	return found
}

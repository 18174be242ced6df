package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

func refPattern(s string) (string, *problem) {
	if s = strings.TrimSpace(s); !strings.HasPrefix(s, "refs/") || strings.ContainsAny(s, " :?[\\") {
		return "", problemf("%q is not a whole ref", s).fix(`write one such as "refs/heads/agent/*"`)
	}
	return s, nil
}

// GuardsPushes reports whether git.push has an entry.
func (p *Policy) GuardsPushes() bool {
	return slices.ContainsFunc(p.layers, func(l *Layer) bool { return len(l.push) > 0 }) || slices.ContainsFunc(p.bounds, (*Policy).GuardsPushes)
}

// DecidePush gives the verdict on one ref of a git push.
func (p *Policy) DecidePush(ref string, deletes bool) Decision {
	return p.strictest(func(p *Policy) Decision { return p.decidePushAlone(ref, deletes) })
}

func (p *Policy) decidePushAlone(ref string, deletes bool) Decision {
	if p.alone && !p.GuardsPushes() {
		return Decision{Verdict: Allow}
	} else if deletes {
		return Decision{Ask, builtIn + " git.push", "deleting " + ref + " always needs approval", "run oxpen on a terminal, to be asked"}
	}
	// As in a refspec, * also stands for slashes.
	flat := strings.NewReplacer("/", "\x00")
	for _, l := range p.layers {
		for _, e := range l.push {
			if ok, _ := path.Match(flat.Replace(e.Value), flat.Replace(ref)); ok && !strings.Contains(ref, "..") {
				return Decision{Verdict: Allow, Rule: e.Rule}
			}
		}
	}
	return Decision{Ask, builtIn + " git.push", "pushing to " + ref + " needs approval", fmt.Sprintf("add %q to git.push in the policy", ref)}
}

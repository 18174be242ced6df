package policy

import "fmt"

// A problem is bad input, with the place and the remedy.
type problem struct {
	where, cause, remedy string
}

func problemf(format string, args ...any) *problem {
	return &problem{cause: fmt.Sprintf(format, args...)}
}

func (p *problem) Error() string {
	if p.where == "" {
		return p.cause
	}
	return p.where + ": " + p.cause
}

func (p *problem) Hint() string { return p.remedy }

func (p *problem) fix(remedy string) *problem {
	p.remedy = remedy
	return p
}

// at names the place, unless a more exact one is known. It passes nil on.
func (p *problem) at(where string) *problem {
	if p != nil && p.where == "" {
		p.where = where
	}
	return p
}

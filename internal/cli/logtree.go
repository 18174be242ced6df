package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/internal/text"
)

// A branch is a command, with those that it started.
type branch struct {
	line, result string
	colour       colour
	depth        int
	wanted       bool // it matches, or one beneath it does
	parent       *branch
	children     []*branch
}

const (
	maxTreeSize  = 128 << 20 // bytes
	maxTreeDepth = 40        // deeper ones are shown side by side
)

// growTree returns the commands that no other started. A program that takes another's place is its child.
func growTree(r *record.Record, after int64, f record.Filter, width int) ([]*branch, error) {
	top, byPID, size := &branch{}, map[int]*branch{}, 0
	for e, err := range r.After(after, record.Filter{}) {
		switch {
		case err != nil:
			return nil, err
		case e.Kind == event.Start:
			clear(byPID)
		case e.Kind == event.Result && e.PID != 0 && byPID[e.PID] != nil:
			b := byPID[e.PID]
			if b.result = commandResult(e); e.Exit != nil && *e.Exit != 0 {
				b.colour = yellow
			}
			delete(byPID, e.PID)
		case e.Kind == event.Exec:
			b := &branch{line: text.Abridge(text.Safe(e.Target), width), parent: cmp.Or(byPID[e.PID], byPID[e.Parent], top)}
			if b.parent.depth == maxTreeDepth {
				b.parent = b.parent.parent
			}
			if b.depth, b.parent.children = b.parent.depth+1, append(b.parent.children, b); e.Denied() {
				b.result, b.colour = text.Safe(text.Abridge("refused: "+e.Reason, 200)), red
			} else {
				byPID[e.PID] = b
			}
			for up := b; up != nil && !up.wanted && f.Match(e); up = up.parent {
				up.wanted = true
			}
			const overhead = 250
			if size += len(b.line) + len(b.result) + overhead; size > maxTreeSize {
				return nil, hint.With(errors.New("the session has too many commands for a tree"), "narrow it with --since, or use --kind exec")
			}
		}
	}
	return top.children, nil
}

func writeTree(out results, branches []*branch, indent string) {
	branches = slices.DeleteFunc(branches, func(b *branch) bool { return !b.wanted })
	for i, b := range branches {
		twig, beneath := "├─ ", "│  "
		if b.depth == 1 {
			twig, beneath = "", ""
		} else if i == len(branches)-1 {
			twig, beneath = "└─ ", "   "
		}
		fmt.Fprint(out, out.paint(dim, indent+twig), out.paint(b.colour, b.line))
		if b.result != "" {
			fmt.Fprint(out, out.paint(dim, "  ("+b.result+")"))
		}
		fmt.Fprintln(out)
		writeTree(out, b.children, indent+beneath)
	}
}

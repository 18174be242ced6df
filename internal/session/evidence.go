package session

import "github.com/oxpen/oxpen/sandbox"

// watching is what a run knows of its own boundary.
type watching struct{}

// witness adds to a whole spec what notes the boundary, and the tries at it.
func (r *run) witness(spec sandbox.Spec) sandbox.Spec { return spec }

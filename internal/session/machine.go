package session

import "github.com/oxpen/oxpen/sandbox"

// machine is what a run knows of its backend.
type machine struct{}

// fitted returns a whole spec as the backend needs it.
func (r *run) fitted(spec sandbox.Spec) sandbox.Spec { return spec }

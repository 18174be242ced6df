package session

// changing is a run's record of its files.
type changing struct {
	lastCheckpoint func() error // nil until the run has begun
}

func (r *run) followChanges() {
	r.lastCheckpoint = r.session.KeepCheckpoints(r.timeline.ended, r.timeline.commandAt)
}

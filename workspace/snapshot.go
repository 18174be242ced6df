package workspace

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/workspace/internal/journal"
)

// An automatic checkpoint names the files beyond these limits, but does not keep them.
const (
	maxKeptFile  = 64 << 20
	maxKeptFiles = 20_000
	maxKeptData  = 1 << 30
)

// A camera takes a session's checkpoints. It reads only what has changed since its last look.
type camera struct {
	session   *Session
	into      *Session // whose store gets the contents
	commandAt func(time.Time) string
	whole     bool // no limit applies

	last      *snapshot
	unchanged map[string]int64 // the stamps of files that were copied up, but are as in the base
	added     int64            // bytes, since the last pruning
}

func (s *Session) camera(whole bool) (*camera, error) {
	last, err := s.lastSnapshot()
	return &camera{session: s, into: s, whole: whole, last: last, unchanged: map[string]int64{}, commandAt: func(time.Time) string { return s.rec.Command }}, err
}

// look returns the session as it is, with its contents stored. still says that nothing writes to it.
func (c *camera) look(still bool) (sn *snapshot, steady bool, err error) {
	s := c.session
	w, err := s.openWalk(still, true)
	defer func() { err = errors.Join(err, w.close()) }()
	if err != nil {
		return nil, false, err
	}
	// A second write within one tick of the clock would leave a file's time as it is.
	past, known := time.Now().Add(-20*time.Millisecond).UnixNano(), c.last.files()
	w.equal = func(before, after version) (bool, error) { return c.equal(before, after, known[after.name], past) }
	if err := w.run(); err != nil {
		return nil, false, err
	}
	sn, steady = c.outline(w)
	k, room := c.into.keeper(), int64(maxKeptData)
	defer k.batch.Discard()
	for i, f := range w.files {
		e := entry{Path: f.Path, Kind: fileEntry, State: journal.State{Mode: f.after.mode, Size: f.after.size}}
		if f.after.changed < past {
			e.Stamp = f.after.changed
		}
		// git's refs are worthless without its packs, each of which is written once.
		large := f.after.size > maxKeptFile && (!inGit(f.Path) || f.after.size > room)
		if !large {
			room -= f.after.size
		}
		switch old := known[f.Path]; {
		case !f.after.exists():
			e.Kind = deletedEntry
		case old.Kind == fileEntry && old.Stamp == f.after.changed:
			e.State = old.State
		case !c.whole && (large || i >= maxKeptFiles || room < 0):
			e.Kind = unkeptEntry
		default:
			c.added += f.after.size
			if state, err := k.keep(f.after); err == nil {
				e.State = state
			} else if e.Kind, steady = unkeptEntry, false; still {
				return nil, false, err
			}
		}
		if old, ok := known[f.Path]; ok && old.sameAs(e) && (e.Kind != unkeptEntry || old.Stamp == e.Stamp) {
			e.Origin = old.Origin
		} else if !inGit(f.Path) {
			when := time.Unix(0, cmp.Or(f.after.changed, deletedAt(w.upper, f.Path)))
			e.Origin = origin{when, c.commandAt(when), sn.Number}
		}
		sn.entries = append(sn.entries, e)
	}
	slices.SortStableFunc(sn.entries, byEntryPath)
	return sn, steady, k.batch.Commit()
}

// equal reads a file only if its stamp is new. known is its entry in the last checkpoint.
func (c *camera) equal(before, after version, known entry, past int64) (bool, error) {
	if after.exists() && (c.unchanged[after.name] == after.changed || known.Stamp == after.changed) {
		return c.unchanged[after.name] == after.changed, nil
	}
	same, err := before.equal(after)
	if same && after.exists() && after.changed < past {
		c.unchanged[after.name] = after.changed
	}
	return same, err
}

func byEntryPath(a, b entry) int { return strings.Compare(a.Path, b.Path) }

// outline begins a snapshot with all that has no content. It is not steady if something moved during the walk.
func (c *camera) outline(w *walk) (sn *snapshot, steady bool) {
	sn, steady = &snapshot{head: head{Number: c.last.Number + 1, Time: time.Now(), Generation: w.rec.Generation}}, true
	for _, dir := range w.goneDirs {
		sn.entries = append(sn.entries, entry{Path: dir.name, Kind: goneDirEntry})
	}
	for _, dir := range w.newDirs {
		sn.entries = append(sn.entries, entry{Path: dir.name, Kind: dirEntry, State: journal.State{Mode: dir.mode}})
	}
	for _, v := range w.ignored {
		sn.ignored = append(sn.ignored, v.name)
	}
	for _, skip := range w.skipped {
		if skip.Reason == movedUnderfoot {
			sn.entries, steady = append(sn.entries, entry{Path: skip.Path, Kind: unkeptEntry}), false
		} else if !skip.Empty {
			sn.ignored = append(sn.ignored, skip.Path) // it is too deep
		}
	}
	return sn, steady
}

// deletedAt gives the last change to the folder that a path was in.
func deletedAt(upper *tree, name string) int64 {
	for _, dir := range slices.Backward(append([]string{"."}, disk.Parents(name)...)) {
		if v, _, _ := upper.lookUp(dir); v.isDir() {
			return v.changed
		}
	}
	return time.Now().UnixNano()
}

// differences lists the files in which two snapshots differ, and says whether commits or folders do, or anything else.
func differences(a, b *snapshot) (names []string, frame, other bool) {
	type key struct {
		name string
		dir  bool
	}
	old := make(map[key]entry, len(a.entries))
	for _, e := range a.entries {
		old[key{e.Path, e.isDir()}] = e
	}
	note := func(e entry) {
		_, rest, _ := strings.Cut("/"+e.Path, "/.git/")
		first, _, _ := strings.Cut(rest, "/")
		switch {
		case !e.isDir() && !inGit(e.Path):
			names = append(names, e.Path)
		case !inGit(e.Path), !e.isDir() && slices.Contains([]string{"HEAD", "refs", "packed-refs", "reftable"}, first):
			frame = true
		default:
			other = true
		}
	}
	for _, e := range b.entries {
		k := key{e.Path, e.isDir()}
		if !old[k].sameAs(e) {
			note(e)
		}
		delete(old, k)
	}
	for _, e := range old {
		note(e)
	}
	slices.Sort(names)
	return names, frame, other || a.Generation != b.Generation
}

// describe fills in how sn differs from the checkpoint before it, and reports whether that is worth one.
func (c *camera) describe(sn *snapshot) bool {
	const listed = 20
	names, frame, other := differences(c.last, sn)
	sn.Files, sn.Paths = len(names), names[:min(len(names), listed)]
	if sn.Command == "" {
		var latest origin
		for _, e := range sn.entries {
			if e.Origin.Checkpoint == sn.Number && e.Origin.Time.After(latest.Time) {
				latest = e.Origin
			}
		}
		sn.Command = cmp.Or(latest.Command, c.commandAt(c.lastGitWrite(sn)))
	}
	return len(names) > 0 || frame || other && c.whole
}

// lastGitWrite is for a checkpoint in which no file is new.
func (c *camera) lastGitWrite(sn *snapshot) time.Time {
	latest := c.last.Time
	for _, e := range sn.entries {
		if when := time.Unix(0, e.Stamp); path.Base(e.Path) != "index" && when.After(latest) {
			latest = when
		}
	}
	return latest
}

// take adds a checkpoint, if anything has changed. It returns the session as it is.
func (c *camera) take(still bool) (*snapshot, error) {
	sn, steady, err := c.look(still)
	for tries := 0; err == nil && !steady && tries < 2; tries++ {
		sn, steady, err = c.look(still)
	}
	if err != nil {
		return nil, err
	}
	if !c.describe(sn) {
		// The newer stamps spare the next look some reading.
		if sn.head = c.last.head; c.whole && !sn.Pinned && sn.Number > 0 {
			sn.Pinned = true
			err = c.into.saveSnapshot(sn)
		}
		c.last = sn
		return sn, err
	}
	sn.Pinned = c.whole
	return sn, c.save(sn)
}

func (c *camera) save(sn *snapshot) error {
	if err := c.into.saveSnapshot(sn); err != nil {
		return err
	}
	if c.last = sn; !c.whole && (c.added > maxCheckpointData/8 || sn.Number > maxCheckpoints && sn.Number%(maxCheckpoints/10) == 0) {
		c.added = 0
		return c.into.prune()
	}
	return nil
}

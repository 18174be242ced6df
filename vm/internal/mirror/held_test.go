package mirror

import (
	"slices"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/disk"
)

func TestLinkInAGrantsPlaceIsNotFollowed(t *testing.T) {
	for _, c := range []struct{ grant, swap, write, find string }{
		{"a/b", "rm -r a/b; ln -s ../private a/b", "/planted", "../state/aside/*-*"},
		{"a/b", "mv a/b a/c; ln -s ../private a/b", "/planted", "a/c/planted"},
		{"a/b/key", "mv a/b a/c; ln -s ../private a/b", "", "a/c/key"},
	} {
		w := newWorld(t, "mkdir -p a/b private; echo open >a/b/key; echo secret >private/key")
		b := w.boot(w.writable(c.grant))
		b.unseen(func() { w.sh(w.host, c.swap) })
		b.flush()
		w.expect(w.disk, "grep -r secret . || echo none", "none")
		w.sh(w.disk, "echo work >"+b.mounts[0].Source+c.write)
		b.end()
		w.expect(w.host, "grep -r . private; cat "+c.find, "private/key:secret work")
	}
}

func TestChangesToADeletedGrantAreSetAside(t *testing.T) {
	w := newWorld(t, "mkdir -p dir scratch/home; echo old >single")
	w.opts.Scratch = w.in("scratch")
	b := w.boot(w.writable("dir"), w.writable("single"), w.writable("scratch/home"))
	b.unseen(func() {
		w.sh(w.host, "rm -r dir single scratch/home")
		w.sh(w.disk, "echo one >"+b.mounts[0].Source+"/new; echo two >"+b.mounts[1].Source+"; echo three >"+b.mounts[2].Source+"/new")
	})
	if b.end(); Unfinished(w.opts.State) {
		t.Error("it is unfinished")
	}
	w.expect(w.host, "ls; cat ../state/aside/*-*", "scratch one two")
	w.expectTold("change to /dir/new was set aside, because the host has deleted /dir")
}

func TestDeletedGrantStaysUnfinished(t *testing.T) {
	w := newWorld(t, "mkdir -p dir other scratch/home")
	w.opts.Scratch = w.in("scratch")
	b := w.boot(w.writable("dir"), w.writable("scratch/home"))
	b.dieAfter(func() { w.sh(b.mounts[0].Source, "echo work >file") })
	w.sh(w.host, "rmdir dir scratch/home")
	w.boot(w.writable("other")).end()
	if got, err := Leftover(w.opts.State); err != nil || !slices.Equal(got, []string{w.in("dir")}) {
		t.Errorf("got %v, %v", got, err)
	}
	w.sh(w.host, "mkdir dir")
	if w.boot(w.writable("dir")).end(); Unfinished(w.opts.State) {
		t.Error("it is still unfinished")
	}
	w.expect(w.host, "grep -rhx work dir ../state", "work")
}

func TestReplacedFileIsNotChargedTwice(t *testing.T) {
	w := newWorld(t, "mkdir dir; truncate -s 600000 dir/log")
	w.opts.Bytes = 1_000_000
	b := w.boot(w.writable("dir"))
	for _, change := range []string{"echo more >>log", "mv log old"} {
		b.unseen(func() { w.sh(b.mounts[0].Source, change) })
		b.flush()
	}
	w.sh(b.mounts[0].Source, "truncate -s 400000 new")
	if err := b.Close(t.Context()); err == nil || !strings.Contains(err.Error(), errNoRoom.Error()) {
		t.Errorf("got %v", err)
	}
	w.expect(w.in("dir"), "stat -c '%n %s' *", "old 600005")
}

func TestHostKeepsItsOwnCountOfGrowth(t *testing.T) {
	sized := func(name string) entry { return with(file(name), func(e *entry) { e.size = hostileRoom }) }
	if _, err := pullFrom(t, answerOf(sized("in/file")), false, disk.Native); err != nil {
		t.Errorf("a file that replaces the only other gave %v", err)
	}
	if _, err := pullFrom(t, answerOf(sized("in/new")), false, disk.Native); err == nil || !strings.Contains(err.Error(), errNoRoom.Error()) {
		t.Errorf("a file beside it gave %v", err)
	}
}

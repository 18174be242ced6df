package mirror

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/sandbox"
)

const firstLayer = `mkdir -p layers/tree-1/root/src upper; touch layers/tree-1/keys; cd layers/tree-1/root
	for i in $(seq 50); do echo $i >src/$i; done; echo old >changed; echo gone >gone; ln -s src/1 link`

func TestOnlyDifferencesAreSent(t *testing.T) {
	w := newWorld(t, firstLayer)
	kept := 0
	w.opts.Keep = func() error { kept++; return nil }
	run := func(layer string, want Amount, keeps int) {
		t.Helper()
		w.opts.State = t.TempDir()
		b := w.boot(w.overlay(layer))
		if got := b.Counts().Sent; got != want || kept != keeps {
			t.Errorf("%s: sent %+v and kept %d times, want %+v and %d", layer, got, kept, want, keeps)
		}
		w.expectAlike(layer, b.mounts[0].Lower[0])
		b.end()
		must(t, disk.RemoveAll(filepath.Join(w.disk, ownDir)))
	}
	run("layers/tree-1/root", Amount{53, 150}, 1)
	run("layers/tree-1/root", Amount{}, 1)
	// The size and the time stay, so only the content tells.
	w.sh(w.in("layers"), `cp -al tree-1 tree-2; cd tree-2; rm sums root/gone root/changed; echo new >root/changed; touch -r ../tree-1/root/changed root/changed`)
	run("layers/tree-2/root", Amount{1, 4}, 2)
	// After a reboot of the host, a layer shares nothing with the last.
	w.sh(w.in("layers"), `cp -a tree-2 tree-3; rm -r tree-1 tree-2 tree-3/sums`)
	run("layers/tree-3/root", Amount{}, 3)
	w.expect(w.disk, "ls kept | wc -l", "1")
}

func TestKeptDiskHoldsNothingOfASession(t *testing.T) {
	w := newWorld(t, firstLayer+"; cd ../../..; mkdir home; echo token >home/login; echo work >upper/file")
	w.opts.Keep = func() error {
		w.sh(w.host, "rm -rf ../kept; cp -a ../disk ../kept")
		return nil
	}
	b := w.boot(w.writable("home"), w.overlay("layers/tree-1/root"))
	w.sh(b.mounts[1].Lower[0], "echo poison >changed") // as root in the guest could
	b.end()
	w.expect(w.host, "grep -rl 'token\\|work\\|poison' ../kept || echo none; grep -rh token ../disk", "none token")

	// A disk on which a command has run is never offered, though its layers change.
	w.sh(w.in("layers"), "cp -a tree-1 tree-2; echo more >tree-2/root/more")
	w.boot(w.writable("home"), w.overlay("layers/tree-2/root")).end()
	w.expect(w.host, "grep -rl 'more' ../kept || echo none", "none")

	w.sh(w.host, "rm -r ../disk; cp -a ../kept ../disk")
	w.opts.State = t.TempDir()
	b = w.boot(w.overlay("layers/tree-1/root"))
	w.expect(b.mounts[0].Lower[0], "cat changed", "old")
}

func TestChangesFlowWhileItRuns(t *testing.T) {
	w := newWorld(t, "mkdir home shared upper; echo one >single; echo 1 >home/login")
	b := w.boot(w.writable("home"), sandbox.Mount{Kind: sandbox.System, Path: "/shared", Source: w.in("shared")}, w.writable("single"), w.overlay())
	holds := func(name, want string) {
		t.Helper()
		w.eventually(name+" holds "+want, func() bool { data, _ := os.ReadFile(name); return string(data) == want+"\n" })
	}
	home, single := b.mounts[0].Source, b.mounts[2].Source
	w.sh(b.mounts[3].Upper, "echo work >file")
	holds(w.in("upper/file"), "work")
	w.sh(home, "echo 2 >new; mv new login")
	holds(w.in("home/login"), "2")
	mounted := w.sh(home, "stat -c %i "+single)
	w.sh(w.host, "echo 3 >home/new; mv home/new home/login; mkdir shared/1; echo given >shared/1/file; echo two >single")
	holds(home+"/login", "3")
	holds(b.mounts[1].Source+"/1/file", "given")
	holds(single, "two")
	w.expect(home, "stat -c %i "+single, mounted)
	w.sh(home, "echo three >"+single+"; rm login; echo no >"+b.mounts[1].Source+"/back")
	b.end()
	w.expect(w.host, "cat single; ls home shared", "three home: shared: 1")
	w.expectTold("")
	if Unfinished(w.opts.State) {
		t.Error("it is unfinished")
	}

	b = w.boot(w.writable("home"), w.overlay())
	if got := b.Counts(); got != (Counts{}) {
		t.Errorf("a resumed session carried %+v", got)
	}
}

func TestSandboxesOfOneVMShareASource(t *testing.T) {
	w := newWorld(t, firstLayer)
	b := w.boot(w.overlay("layers/tree-1/root"))
	sent := b.Counts().Sent
	w.sh(b.mounts[0].Upper, "echo work >file")
	reader := w.overlay("upper", "layers/tree-1/root")
	reader.Upper = ""
	again, _, err := b.Send(t.Context(), []sandbox.Mount{reader})
	must(t, err)
	if first := b.mounts[0]; again[0].Lower[0] != first.Upper || again[0].Lower[1] != first.Lower[0] || b.Counts().Sent != sent {
		t.Errorf("got %+v after %+v, and sent %+v", again[0], first, b.Counts().Sent)
	}
}

func TestWhatIsCoveredStaysOnTheHost(t *testing.T) {
	inBothForms(t, func(t *testing.T) {
		t.Helper()
		w := newWorld(t, `for d in read write; do mkdir -p $d/repo; echo secret >$d/.env; echo secret >$d/repo/.env; echo shown >$d/open; echo firm >$d/firm; done`)
		mounts := []sandbox.Mount{{Kind: sandbox.ReadOnly, Path: "/read", Source: w.in("read")}, w.writable("write"), {Kind: sandbox.Protect, Path: "/write/firm"}}
		for _, name := range []string{"/read/.env", "/write/.env", "/read/repo", "/write/repo", "/write/absent"} {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.Mask, Path: name})
		}
		b := w.boot(mounts...)
		w.expect(w.disk, "grep -rh 'secret\\|shown' .", "shown shown")
		w.sh(b.mounts[1].Source, "test -f .env; echo x | tee .env .ENV repo/.env firm open; rm -r repo")
		if err := b.Close(t.Context()); err == nil || !strings.Contains(err.Error(), errProtected.Error()) {
			t.Errorf("got %v", err)
		}
		w.expect(w.in("write"), "cat .env repo/.env firm open; grep -rx x . | wc -l", "secret secret firm x 2")
	})
}

func TestMountsThatCannotBeSent(t *testing.T) {
	w := newWorld(t, "mkdir live upper; echo secret >live/.env; mkfifo fifo")
	live := sandbox.Mount{Kind: sandbox.Overlay, Path: w.in("live"), Lower: []string{w.in("live")}, Upper: w.in("upper")}
	b := w.connect()
	if _, _, err := b.Send(t.Context(), []sandbox.Mount{live}); err == nil {
		t.Error("the live checkout was sent")
	}
	_, _, err := b.Send(t.Context(), []sandbox.Mount{w.writable("fifo")})
	if failed, ok := errors.AsType[*sandbox.MountError](err); !ok || failed.Path != "/fifo" {
		t.Errorf("got %v", err)
	}
	missing := w.writable("missing")
	missing.Optional, live.Optional = true, true
	mounts, skipped, err := b.Send(t.Context(), []sandbox.Mount{missing, live})
	if must(t, err); len(mounts) != 1 || len(skipped) != 1 || skipped[0].Path != "/missing" {
		t.Errorf("got %v, and skipped %v", mounts, skipped)
	}
	w.expect(w.disk, "grep -r secret . || echo none", "none")
}

func TestWorkSurvivesADeath(t *testing.T) {
	inBothForms(t, func(t *testing.T) {
		t.Helper()
		w := newWorld(t, "mkdir upper; cd upper; echo 0 | tee both removed hosts")
		b := w.boot(w.overlay())
		upper := b.mounts[0].Upper
		w.sh(upper, "echo 1 | tee both streamed lost; touch -d '1 minute ago' both")
		b.flush()
		// A crash also takes what the guest had not written out.
		b.dieAfter(func() { w.sh(upper, "echo 2 | tee both new; rm removed lost") })
		if !Unfinished(w.opts.State) {
			t.Fatal("it passes for finished")
		}
		w.sh(w.in("upper"), "echo 3 >hosts")
		b = w.boot(w.overlay())
		w.expect(w.in("upper"), "grep . *", "both:2 hosts:3 lost:1 new:2 streamed:1")
		w.expectAlike("upper", b.mounts[0].Upper)
		w.expectTold("brought what was missing")
		if b.end(); Unfinished(w.opts.State) {
			t.Error("it is still unfinished")
		}
	})
}

func TestUnfinishedWorkOutlastsOtherSessions(t *testing.T) {
	w := newWorld(t, "mkdir upper other")
	b := w.boot(w.overlay())
	b.dieAfter(func() { w.sh(b.mounts[0].Upper, "echo work >file") })
	own := w.opts.State
	for range 2 {
		w.opts.State = t.TempDir()
		w.boot(w.writable("other")).end()
	}
	w.expect(w.disk, "ls own | wc -l", "2") // the first of the others is gone
	w.opts.State = own
	w.boot(w.overlay()).end()
	w.expect(w.host, "cat upper/file", "work")
}

func TestRecoveryAfterARewindSetsWorkAside(t *testing.T) {
	w := newWorld(t, "mkdir upper; echo 0 >upper/file")
	b := w.boot(w.overlay())
	b.dieAfter(func() { w.sh(b.mounts[0].Upper, "mkdir dir; echo late | tee file dir/new") })
	w.sh(w.host, "mkdir next; echo rewound >next/file; rm -r upper; mv next upper")
	b = w.boot(w.overlay())
	w.expect(w.in("upper"), "grep -r . .", "./file:rewound")
	w.expectAlike("upper", b.mounts[0].Upper)
	w.expect(w.opts.State, "cd aside; cat *-*; cut -f2 list", "late late /repo/dir/new /repo/file")
	w.expectTold("was set aside, because the session was rewound")
}

func TestLostDiskIsTold(t *testing.T) {
	w := newWorld(t, "mkdir upper; echo 0 >upper/file")
	w.boot(w.overlay()).dieAfter(func() {})
	must(t, disk.RemoveAll(w.disk))
	w.expect(w.boot(w.overlay()).mounts[0].Upper, "cat file "+w.in("upper/file"), "0 0")
	w.expectTold("may be missing")
}

func TestConflictsLoseNothing(t *testing.T) {
	w := newWorld(t, "mkdir -p dir/emptied dir/removed; cd dir; echo 0 | tee a b same deleted edited")
	b := w.boot(w.writable("dir"))
	guest := b.mounts[0].Source
	b.unseen(func() {
		w.sh(guest, "echo guest-a >a; echo guest-b >b; echo 1 >same; touch -d '1 minute ago' a; rm deleted; echo g >edited; rmdir emptied; echo g >removed/new")
		w.sh(w.in("dir"), "echo host-a >a; echo host-b >b; echo 1 >same; touch -d '1 minute ago' b; echo h >deleted; rm edited; echo h >emptied/new; rmdir removed")
	})
	b.flush()
	w.expect(w.in("dir"), "grep -r . * | sort", "a:host-a b:guest-b deleted:h edited:g emptied/new:h removed/new:g same:1")
	w.expectAlike("dir", guest)
	w.expect(w.opts.State, "cat aside/*-*", "guest-a host-b")
	w.expectTold("the sandbox's change to /dir/a was set aside")
}

func TestNamesThatCollideOnTheHost(t *testing.T) {
	useForm(t, disk.Portable)
	w := newWorld(t, "mkdir dir; echo 1 >dir/readme; echo 2 >dir/old")
	b := w.boot(w.writable("dir"))
	w.sh(b.mounts[0].Source, "echo 3 >README; mv old OLD")
	b.end()
	w.expect(w.in("dir"), "LC_ALL=C ls -A; cat readme", ".oxpen~!r!e!a!d!m!e OLD readme 1")
	w.expectTold("cannot have the name /dir/README")
	must(t, disk.RemoveAll(w.disk))
	w.expect(w.boot(w.writable("dir")).mounts[0].Source, "cat readme OLD README", "1 2 3")
}

func TestWhatExceedsALimitStaysInTheGuest(t *testing.T) {
	w := newWorld(t, "mkdir dir")
	w.opts.Bytes = 1 << 20
	b := w.boot(w.writable("dir"))
	w.sh(b.mounts[0].Source, "echo fits >small; truncate -s 2M large; chmod 6755 small; mkfifo fifo; mkdir -p "+strings.Repeat("d/", maxDepth+1))
	if err := b.Close(t.Context()); err == nil || !strings.Contains(err.Error(), "parts at most (and 1 more)") || !Unfinished(w.opts.State) {
		t.Fatalf("got %v", err)
	}
	b.cut()
	w.expect(w.in("dir"), "ls; stat -c %a small", "d small 755")
	w.opts.Bytes = 0
	b = w.boot(w.writable("dir"))
	w.sh(b.mounts[0].Source, "rm -r d")
	b.end()
	w.expect(w.in("dir"), "ls; stat -c '%s %b' large", "large small 2097152 0")
}

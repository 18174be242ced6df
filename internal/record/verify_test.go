package record

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/policy"
)

func wantBreak(t *testing.T, r *Record, head event.Digest, seq int64, words string) {
	t.Helper()
	_, err := r.Verify(string(head))
	if b, ok := errors.AsType[*Break](err); !ok || b.Seq != seq || !strings.Contains(b.Cause, words) {
		t.Errorf("%q gives %#v, want event %d and %q", r.File, err, seq, words)
	}
}

func TestVerifyNamesTheFirstDamage(t *testing.T) {
	query := func(statements string) func(*world) { return func(w *world) { w.sql(statements) } }
	write := func(name, content string) func(*world) {
		return func(w *world) { must(w, os.WriteFile(w.file(name), []byte(content), 0o600)) }
	}
	remove := func(name string) func(*world) { return func(w *world) { must(w, os.Remove(w.file(name))) } }
	before, after := string(event.Sum([]byte("1\n2\n"))), string(event.Sum([]byte("1\ntwo\n")))
	for name, c := range map[string]struct {
		tamper func(*world)
		seq    int64
		words  string
	}{
		"alter an event":         {query("UPDATE events SET body = replace(body, 'paste', 'pasta')"), 4, "was altered"},
		"garble an event":        {query("UPDATE events SET body = '{' WHERE seq = 2"), 2, "was altered"},
		"alter a hash":           {query("UPDATE events SET hash = x'00' WHERE seq = 7"), 7, "was altered"},
		"hide from --denied":     {query("UPDATE events SET denied = 0"), 4, "was altered"},
		"hide from --kind":       {query("UPDATE events SET kind = 'dns' WHERE seq = 2"), 2, "was altered"},
		"a refusal of no type":   {query("UPDATE events SET denied = 'x' WHERE denied"), 4, "was altered"},
		"a kind of another type": {query("UPDATE events SET kind = CAST(kind AS BLOB) WHERE kind = 'file'"), 5, "was altered"},
		"drop an event":          {query("DELETE FROM events WHERE seq = 4"), 4, "was removed"},
		"drop the first":         {query("DELETE FROM events WHERE seq = 1"), 1, "was removed"},
		"drop and renumber":      {query("DELETE FROM events WHERE seq = 4; UPDATE events SET seq = seq - 1 WHERE seq > 4"), 4, "event 5 is in its place"},
		"reorder events":         {query("UPDATE events SET seq = -seq WHERE seq IN (7, 8); UPDATE events SET seq = 15 + seq WHERE seq < 0"), 7, "moved"},
		"cut off events":         {query("DELETE FROM events WHERE seq > 8"), 9, "cut off"},
		"feign pruning":          {query("UPDATE events SET body = '', pruned = 1 WHERE seq = 4"), 4, "(a refused connect) was removed, and not by retention"},
		"alter the totals":       {query("UPDATE sessions SET totals = json_set(totals, '$.refusals', 0)"), 0, "totals were altered"},
		"feign a pruned detail":  {query("UPDATE sessions SET totals = json_set(totals, '$.detail_pruned', 10)"), 0, "totals were altered"},
		"alter recorded bytes":   {write("recording", "the first piecethe second peace"), 6, "recording was altered"},
		"drop recorded bytes":    {write("recording", "the piecethe second piece"), 3, "recording was altered"},
		"reorder recorded bytes": {write("recording", "the second piecethe first piece"), 3, "recording was altered"},
		"cut off the recording":  {write("recording", "the first piecethe"), 6, "cut off"},
		"remove the recording":   {remove("recording"), 3, "recording"},
		"alter a content":        {write(after, "1\n2\n"), 5, "was altered"},
		"remove a content":       {remove(before), 5, "is missing"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).story()
			head := w.open().Totals.Head
			for _, r := range w.both() {
				if p, err := r.Verify(string(head)); err != nil || p.Events != 10 || p.Recorded != 31 || p.Contents != 2 || p.QuotedAt != 10 {
					t.Fatalf("untouched, it gives %+v, %v", p, err)
				}
			}
			c.tamper(w)
			for _, r := range w.both() {
				wantBreak(t, r, "", c.seq, c.words)
			}
		})
	}
}

func TestVerifyFindsBytesAddedToARecording(t *testing.T) {
	w := newWorld(t).story()
	must(t, os.WriteFile(w.file("recording"), []byte("the first piecethe second piece and more"), 0o600))
	wantBreak(t, w.open(), "", 0, "goes on after")
}

// forge changes the history as one would who knows the format: the hashes after the change, and the totals, are made anew.
func (w *world) forge(statements string) {
	w.sql(statements + "; UPDATE sessions SET totals = NULL")
	var previous []byte
	for l, err := range w.open().walk(Filter{}, 0, forward) {
		if must(w, err); l.Pruned.IsZero() {
			l.Hash = event.Chain(previous, l.Body)
			w.sql(fmt.Sprintf("UPDATE events SET hash = x'%x' WHERE seq = %d; UPDATE sessions SET totals = NULL", l.Hash, l.Seq))
		}
		previous = l.Hash
	}
}

func TestOnlyAQuotedHeadShowsAForgery(t *testing.T) {
	for name, c := range map[string]struct {
		pruned     bool
		statements string
		seq        int64
	}{
		"rewritten": {false, "UPDATE events SET body = replace(body, 'paste', 'pasta')", 0},
		"cut off":   {false, "DELETE FROM events WHERE seq > 6", 7},
		// The last hash stays as it was: the body that would tie it to the change is gone.
		"rewritten behind a pruned event": {true, "UPDATE events SET body = replace(body, 'paste', 'pasta')", 0},
		"a refusal passed off as detail":  {true, "UPDATE events SET denied = 0, body = '', pruned = 1 WHERE seq = 4", 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).story()
			head := w.open().Totals.Head
			if c.pruned {
				w.prune(event.Detail)
			}
			w.forge(c.statements)
			for _, r := range w.both() {
				_, err := r.Verify("")
				must(t, err)
				wantBreak(t, r, head, c.seq, "never had that head")
			}
		})
	}
}

func TestAQuotedHeadOutlivesResumeAndRetention(t *testing.T) {
	w := newWorld(t).story()
	was := w.open().Totals
	w.story()
	w.prune(event.Detail)
	if _, err := os.Stat(w.file("")); err == nil {
		t.Error("the recording and the contents are still there")
	}
	kinds := func(r *Record) (list []string) {
		for e, err := range r.After(0, Filter{Pieces: true}) {
			must(t, err)
			list = append(list, string(e.Kind))
		}
		return list
	}
	check := func(want string, refusals int64) {
		t.Helper()
		for name, r := range w.both() {
			p, err := r.Verify(string(was.Head[:32]))
			if err != nil || p.QuotedAt != 10 || p.Detail.Events != 11 || p.Security.Refusals != refusals || !p.Detail.Early {
				t.Errorf("the %s gives %+v, %v", name, p, err)
			}
			if got := strings.Join(kinds(r), " "); got != want || r.Totals.InputTokens != 14 || r.Totals.Refusals != 2 || r.Recording().Size() != 0 {
				t.Errorf("the %s has %s, and %+v", name, got, r.Totals)
			}
		}
	}
	check("start connect approval end start connect approval end prune", 0)
	w.prune(event.Security)
	check("start end start end prune prune", 2)
	_, err := w.db.Compact()
	must(t, err)
	for _, suffix := range []string{"", "-wal"} {
		if data, _ := os.ReadFile(w.path + suffix); bytes.Contains(data, []byte("make test")) {
			t.Errorf("history.db%s still holds a pruned command", suffix)
		}
	}
	// A later run records the files and the terminal afresh.
	w.story()
	for name, r := range w.both() {
		if p, err := r.Verify(string(was.Head)); err != nil || p.Recorded != 31 || !strings.Contains(patchOf(t, r, 100), "-2\n+two\n") {
			t.Errorf("the %s gives %+v, %v", name, p, err)
		}
	}
}

func TestPruningIsEarlyOnlyBeforeThePromisedTime(t *testing.T) {
	for _, keeps := range [][]float64{{1e-6}, {3600}, {3600, 1e-6}} {
		w := newWorld(t)
		for _, keep := range keeps {
			w.begin(event.Event{KeepSecurity: keep})
			w.note(refused(event.Exec, "rm"))
			w.end()
		}
		w.prune(event.Security)
		if p, err := w.open().Verify(""); err != nil || p.Security != (Removal{int64(len(keeps)), int64(len(keeps)), keeps[0] > 1}) {
			t.Errorf("kept for %v s, it gives %+v, %v", keeps, p, err)
		}
	}
}

func TestRetentionLeavesARunningSessionAlone(t *testing.T) {
	w := newWorld(t).story()
	w.begin(event.Event{})
	must(t, w.journal.Flush())
	if done, err := w.db.Expire(id, event.Detail, 11); done || err != nil {
		t.Errorf("a running session expired: %v", err)
	}
	w.end()
	if done, err := w.db.Expire(id, event.Detail, 11); done || err != nil {
		t.Errorf("a session that has gone on expired: %v", err)
	}
	w.prune(event.Detail)
}

func TestWhoseSettingGoverns(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		file           string
		then, now, due time.Duration
	}{
		{"", 0, 30 * day, 30 * day}, // of the first release
		{"", 30 * day, 7 * day, 7 * day},
		{"", 7 * day, 60 * day, 60 * day},
		{"", 60 * day, 30 * day, 60 * day},
		{"long.toml", 60 * day, 7 * day, 60 * day},
		{"silent.toml", 30 * day, 7 * day, 7 * day},
	} {
		w := newWorld(t)
		w.begin(event.Event{PolicyFile: c.file, Keep: c.then.Seconds()})
		w.end()
		r := w.open()
		for age, want := range map[time.Duration]string{c.due - time.Hour: "[]", c.due + time.Hour: "[detail]", 91 * day: "[detail security]"} {
			if due, err := r.Due(policy.History{Keep: c.now, KeepSecurity: 90 * day}, time.Now().Add(age)); err != nil || fmt.Sprint(due) != want {
				t.Errorf("%+v: after %v, %v is due: %v", c, age, due, err)
			}
		}
	}
}

func TestNoTerminalHidesNoEvent(t *testing.T) {
	w := newWorld(t).story()
	export := func() *Record {
		from := w.open()
		from.NoTerminal = true
		r, err := readBytes(bundleOf(t, from))
		must(t, err)
		return r
	}
	r := export()
	if p, err := r.Verify(string(w.open().Totals.Head)); err != nil || p.Events != 10 || p.Recorded != 0 || r.source.(*bundle).recording.count != 0 {
		t.Errorf("it gives %+v, %v", p, err)
	}
	w.sql("UPDATE events SET kind = 'recording', denied = 0, body = '', pruned = 1 WHERE seq = 4")
	wantBreak(t, export(), "", 4, "not by retention")
}

func TestOnlyOldFilesOfNoSessionAreOrphans(t *testing.T) {
	w := newWorld(t).story()
	orphan := w.file("../lost")
	must(t, os.Mkdir(orphan, 0o700))
	for _, before := range []time.Duration{-time.Hour, time.Hour} {
		must(t, w.db.RemoveOrphans(time.Now().Add(before)))
		if _, err := os.Stat(orphan); (err == nil) != (before < 0) {
			t.Errorf("with %v, it gives %v", before, err)
		}
	}
	_, err := w.open().Verify("")
	must(t, err)
}

func TestVerifyMakesEachSearch(t *testing.T) {
	thin := func(index, columns string) string {
		return fmt.Sprintf(`CREATE TEMP TABLE was AS SELECT sql FROM sqlite_schema WHERE name = '%[1]s'; DROP INDEX %[1]s; CREATE INDEX %[1]s ON events (%s) WHERE seq = 1;
			PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = (SELECT sql FROM was) WHERE name = '%[1]s'`, index, columns)
	}
	for statements, words := range map[string]string{
		thin("refusals", "session, seq"):        "index was altered",
		thin("landmarks", "session, kind, seq"): "index was altered",
		"INSERT INTO events (session, seq, kind, denied, body, hash) SELECT session, 0, kind, denied, body, hash FROM events WHERE seq = 5": "before the first",
	} {
		w := newWorld(t).story()
		w.sql(statements)
		wantBreak(t, w.open(), w.open().Totals.Head, 0, words)
	}
}

func TestABundleOfAnEndedSessionCannotSayRunning(t *testing.T) {
	r := newWorld(t).story().open()
	r.State = Running // as it is for a moment after its end
	honest, err := readBytes(bundleOf(t, r))
	must(t, err)
	if _, err := honest.Verify(string(r.Totals.Head)); err != nil || honest.State != Ended {
		t.Errorf("it is %s: %v", honest.State, err)
	}
	honest.State = Running
	altered, err := readBytes(bundleOf(t, honest))
	must(t, err)
	wantBreak(t, altered, r.Totals.Head, 0, "state was altered")
}

func TestNobodyAskingShortensNothing(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		file     string
		then     []time.Duration
		now, due time.Duration
	}{
		{"", []time.Duration{365}, 60, 365},
		{"", []time.Duration{365, 60}, 60, 365},
		{"", []time.Duration{7}, 30, 30},
		{"short.toml", []time.Duration{7}, 60, 7},
	} {
		w := newWorld(t)
		for _, keep := range c.then {
			w.begin(event.Event{PolicyFile: c.file, Keep: (keep * day).Seconds()})
			w.end()
		}
		for age, want := range map[time.Duration]string{c.due*day - time.Hour: "[]", c.due*day + time.Hour: "[detail]"} {
			if due, err := w.open().Overdue(policy.History{Keep: c.now * day, KeepSecurity: 900 * day}, time.Now().Add(age)); err != nil || fmt.Sprint(due) != want {
				t.Errorf("%+v: after %v, %v is due: %v", c, age, due, err)
			}
		}
	}
}

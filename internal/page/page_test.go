package page

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/internal/recording"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/store"
)

// pageOf records a session, and writes its page.
func pageOf(t *testing.T, name string, run func(j *store.Journal, note func(event.Event))) string {
	t.Helper()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	db, err := store.Open(filepath.Join(t.TempDir(), "db"))
	must(err)
	s := store.Session{ID: "s", Name: name, Root: name}
	must(db.Save(s))
	j, err := db.Journal(s.ID)
	must(err)
	run(j, func(e event.Event) {
		e.Session = s.ID
		must(j.Note(e))
	})
	must(j.Close())
	r, err := record.FromStore(db, s, false)
	must(err)
	var out strings.Builder
	must(errors.Join(Write(t.Context(), &out, r), r.Close(), db.Close()))
	return out.String()
}

func added(t *testing.T, j *store.Journal, path, content string) event.Event {
	t.Helper()
	digest, err := j.Keep([]byte(content))
	if err != nil {
		t.Fatal(err)
	}
	return event.Event{Kind: event.File, Target: path, Change: event.Added, After: event.Version{Mode: event.Regular, Size: int64(len(content)), SHA256: digest}}
}

// skeleton lists the elements and the names of their attributes.
func skeleton(page string) (tags []string) {
	for tokens := html.NewTokenizer(strings.NewReader(page)); tokens.Next() != html.ErrorToken; {
		if token := tokens.Token(); token.Type != html.TextToken {
			tag := fmt.Sprint(token.Type, token.Data)
			for _, a := range token.Attr {
				tag += " " + a.Key
			}
			tags = append(tags, tag)
		}
	}
	return tags
}

func TestTextChangesNoElement(t *testing.T) {
	with := func(s string) string {
		return pageOf(t, s, func(j *store.Journal, note func(event.Event)) {
			note(event.Event{Kind: event.Start, Target: s, Backend: s})
			for _, kind := range append(event.Kinds(), event.Kind(s)) {
				if kind != event.Recording && kind != event.Prune {
					e := event.Decided(kind, s, policy.Decision{Rule: s, Reason: s})
					e.Arguments, e.Scope, e.Via, e.Change, e.Secrets = s, s, s, event.Change(s), event.Names(s)
					note(e)
				}
			}
			note(added(t, j, s, s))
			w := recording.NewWriter(recording.Options{Tape: j.Tape, Offset: j.Taped})
			if w.Terminal([]byte(s)); w.Close() != nil {
				t.Fatal("it cannot record")
			}
		})
	}
	plain, hostile := with("plain"), with(`"'><!--</script></title><img src=x onerror=alert(1)>%s`+"\u202e")
	if !slices.Equal(skeleton(plain), skeleton(hostile)) || strings.ContainsRune(hostile, '\u202e') || strings.Contains(hostile, "%!") {
		t.Errorf("the page differs:\n%s", hostile)
	}
	if n := strings.Count(hostile, "&lt;img src=x onerror=alert(1)&gt;"); n < 30 {
		t.Errorf("the text is shown %d times", n)
	}
}

func TestALongSessionIsCutAndSaysSo(t *testing.T) {
	got := pageOf(t, "long", func(j *store.Journal, note func(event.Event)) {
		note(event.Event{Kind: event.Start})
		for range maxRoutine + 7 {
			note(event.Event{Kind: event.Exec, Target: "cc"})
		}
		note(event.Decided(event.Connect, "late.example.com:443", policy.Decision{}))
		for i := range 4 {
			note(added(t, j, fmt.Sprint("file", i), strings.Repeat(strings.Repeat("x", 600)+"\n", maxFileLines+5)))
		}
		now := time.Now()
		w := recording.NewWriter(recording.Options{Tape: j.Tape, Offset: j.Taped, Now: func() time.Time { now = now.Add(time.Second); return now }})
		defer w.Close() //nolint:errcheck // the page would show it
		w.Terminal([]byte(strings.Repeat("\x1b[31mx\x1b[32my", 40*23)))
		for i := range 300 {
			for y := range 23 {
				w.Terminal(fmt.Appendf(nil, "\x1b[%dH%d %[1]d", y+1, i))
			}
		}
		w.Terminal([]byte("\x1b[m\x1b[24Hthe last words"))
	})
	for _, want := range []string{"7 later events", `data-group="refusals"`, "5 more lines", "leaves out this file", "only some of its frames", `{"t":"the last words"}`} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing", want)
		}
	}
	if len(got) > maxFilm+maxDiff+1<<20 {
		t.Errorf("it has %d bytes", len(got))
	}
}

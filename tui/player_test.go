package tui

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/internal/recording"
	"github.com/oxpen/oxpen/internal/story"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/workspace"
)

// A past is a history in memory, on a clock of its own.
type past struct {
	now    time.Time
	events []event.Event
	totals event.Totals
	files  map[int64]workspace.Change
	tape   *recording.Writer
	taped  []byte
}

func (h *past) note(after time.Duration, e event.Event) int64 {
	h.now = h.now.Add(after)
	e.Time, e.Seq = h.now, h.totals.Events+1
	_, _ = h.totals.Append(e) // it can be encoded
	h.events = append(h.events, e)
	return e.Seq
}

func (h *past) start(after time.Duration, command string, width, height int) {
	h.note(after, event.Event{Kind: event.Start, Target: command})
	h.note(0, event.Event{Kind: event.Boundary, Target: "sandbox", Reason: "7 namespaces, 30 mounts, Landlock ABI 6"})
	h.note(0, event.Event{Kind: event.Exec, Target: command, PID: 2})
	h.tape = recording.NewWriter(recording.Options{
		Tape:   func(piece []byte) error { h.taped = append(h.taped, piece...); return nil },
		Offset: func() (int64, error) { return int64(len(h.taped)), nil },
		Now:    func() time.Time { return h.now },
	})
	h.tape.Resize(width, height)
}

func (h *past) show(output string) {
	h.now = h.now.Add(time.Second)
	h.tape.Terminal([]byte(output + "\r\n"))
}

func (h *past) end(exit int) {
	_ = h.tape.Close() // Tape never fails
	h.note(time.Second, event.Event{Kind: event.End, Exit: &exit, Duration: 60})
}

func (h *past) edit(path, before, after string) {
	side := func(s string) (c workspace.Copy) {
		if s != "" {
			c = workspace.Copy{Mode: 0o644, Size: int64(len(s)), Read: func() (string, error) { return s, nil }}
		}
		return c
	}
	h.files[h.note(time.Second, event.Event{Kind: event.File, Target: path, Change: event.Modified})] = workspace.Compare(path, side(before), side(after))
}

func (h *past) session() story.Session {
	return story.Session{
		Name: "fix", Root: "/home/dev/shop", Totals: h.totals, Recording: io.NewSectionReader(bytes.NewReader(h.taped), 0, int64(len(h.taped))),
		Events: func(seq int64, n int, kind event.Kind, refusals bool, text string) ([]event.Event, error) {
			f := record.Filter{Kind: kind, Denied: refusals, Allowed: kind == event.File && !refusals, Text: text}
			found := slices.DeleteFunc(slices.Clone(h.events), func(e event.Event) bool { return !f.Match(e) || e.Seq == seq || e.Seq > seq != (n > 0) })
			if n < 0 {
				return found[max(len(found)+n, 0):], nil
			}
			return found[:min(len(found), n)], nil
		},
		SeqAt: func(when time.Time) (int64, error) {
			return int64(sort.Search(len(h.events), func(i int) bool { return h.events[i].Time.After(when) })), nil
		},
		Changes: func(seq int64) (changes []workspace.Change, _ map[string]bool, _ error) {
			for _, at := range slices.Sorted(maps.Keys(h.files)) {
				if at <= seq {
					changes = append(changes, h.files[at])
				}
			}
			return changes, nil, nil
		},
	}
}

func fixTheCart(width, height int) *past {
	h, failed := &past{now: noon, files: map[int64]workspace.Change{}}, 1
	h.start(0, "agent --unattended", width, height)
	h.show("\x1b[1m> Fix the cart's total\x1b[m" + strings.Repeat(" ", width-32) + "right edge")
	tests := h.note(time.Second, event.Event{Kind: event.Exec, Target: "go test ./...", PID: 3, Parent: 2})
	h.note(time.Second, event.Event{Kind: event.Exec, Target: "cart.test -test.run Total", PID: 4, Parent: 3})
	h.show("\x1b[31m--- FAIL\x1b[m: TestTotal 日本")
	h.note(time.Second, event.Event{Kind: event.Result, Ref: tests, PID: 3, Exit: &failed, Duration: 3})
	h.edit("cart/total.go", "func Total() {\n\tadd(prices[1:])\n}\n", "func Total() {\n\tadd(prices)\n}\n")
	h.show("\x1b]52;c;aGk=\a" + strings.ReplaceAll(hostile, "\x1b[2J", "") + "\x1b[m")
	h.note(time.Minute, event.Decided(event.Connect, "paste.example.org:443", policy.Decision{Rule: "policy.toml:3", Reason: "paste.example.org is a denied host"}))
	answer := event.Decided(event.Approval, "docs.example.com:443", policy.Decision{Verdict: policy.Allow})
	answer.Scope, answer.Via = "session", "prompt"
	h.note(5*time.Second, answer)
	h.note(0, event.Decided(event.Connect, "docs.example.com:443", policy.Decision{Verdict: policy.Allow}))
	h.note(time.Second, event.Event{Kind: event.Usage, Target: "model", InputTokens: 1200, OutputTokens: 340})
	h.note(time.Second, event.Decided(event.Exec, hostile, policy.Decision{Reason: hostile}))
	h.edit(hostile, "", hostile)
	h.end(0)
	h.start(24*time.Hour, "go test ./...", width, height)
	h.show("ok  shop/cart")
	h.end(0)
	h.note(time.Hour, event.Event{Kind: event.Apply, Target: "/home/dev/shop", Files: 1})
	return h
}

func watch(t *testing.T, s story.Session, width, height int) *player {
	t.Helper()
	p, err := newPlayer(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	p.nextFrame = func() tea.Cmd { return nil } // the test is its clock
	p.take(tea.WindowSizeMsg{Width: width, Height: height})
	return p
}

// take also runs the commands that follow.
func (p *player) take(msg tea.Msg) {
	if _, cmd := p.Update(msg); cmd != nil {
		p.take(cmd())
	}
}

func (p *player) types(keys string) *player {
	for key := range strings.FieldsSeq(keys) {
		if key == "space" {
			p.take(tea.KeyPressMsg{Code: tea.KeySpace, Text: " "})
		} else {
			p.take(press(key))
		}
	}
	return p
}

func (p *player) shows(want string) bool {
	return strings.Contains(styling.ReplaceAllString(strings.Join(p.lines(), "\n"), ""), want)
}

func TestPlayerViews(t *testing.T) {
	usual, wide, none := fixTheCart(80, 24).session(), fixTheCart(200, 60).session(), fixTheCart(80, 24)
	none.taped, none.totals.Unfinished = nil, true
	for name, view := range map[string]struct {
		story.Session
		keys string
	}{
		"summary": {usual, ""}, "refusal": {usual, "r"}, "change": {usual, "f"}, "hostile": {usual, "r r f"}, "help": {usual, "s ?"},
		"wide": {wide, "a"}, "interrupted": {none.session(), ""}, "unrecorded": {none.session(), "a"},
	} {
		for _, size := range [][2]int{{80, 24}, {160, 50}} {
			lines := watch(t, view.Session, size[0], size[1]).types(view.keys).lines()
			// The zone's name is the machine's.
			if zone := noon.Format("MST"); strings.Contains(strings.Join(lines, ""), "12:00 "+zone) {
				lines[2] = fit(strings.Replace(strings.TrimRight(styling.ReplaceAllString(lines[2], ""), " │"), zone, "UTC", 1), size[0]-1) + "│"
			}
			golden(t, fmt.Sprintf("player-%s-%dx%d", name, size[0], size[1]), lines, size[0])
		}
	}
}

func TestPlayerFillsEverySize(t *testing.T) {
	s := fixTheCart(100, 30).session()
	for height := 10; height < 60; height += 3 {
		width := 30 + height*37%150
		p := watch(t, s, width, height)
		for key := range strings.FieldsSeq("j ? esc f tab j z j tab L j tab z v G ] s") {
			lines := p.types(key).lines()
			if width >= minWidth && height >= minPlayerHeight && (len(lines) != height || slices.ContainsFunc(lines, func(line string) bool { return fit(line, width) != line })) {
				t.Fatalf("%dx%d after %s:\n%s", width, height, key, strings.Join(lines, "\n"))
			}
		}
	}
}

func TestPlayerGoesWhereItIsTold(t *testing.T) {
	s := fixTheCart(120, 24).session()
	for _, c := range []struct{ keys, shown, absent string }{
		{"r", "is a denied host", "ok  shop"},
		{"r r r", "no later refusal", "ok  shop"},
		{"r r R", "is a denied host", "no earlier"},
		{"G", "ok  shop/cart", "FAIL"},
		{"G F F", "add(prices)", "gpj.exe"},
		{"G [", "add(prices)", "FAIL"},
		{"G A g", "no output yet", "changed so far"},
		{"/ f a i l enter", "--- FAIL", "exit 1"},
		{"G / F A I L enter", "--- FAIL", "no match"},
		{"/ d o c s enter n n", "no later match for docs", "ok  shop"},
		{"/ z z enter", "no match for zz", "FAIL"},
		{"j enter", "add(prices[1:])", "Refusals"},
		{"f L L L", "right edge", "Fix the"},
		{"f L H", "Fix the", "right edge"},
		{"s j", "Fix the", "FAIL"},
	} {
		if p := watch(t, s, 80, 24).types(c.keys); !p.shows(c.shown) || p.shows(c.absent) {
			t.Errorf("after %s it should show %q and not %q:\n%s", c.keys, c.shown, c.absent, strings.Join(p.lines(), "\n"))
		}
	}
	p := watch(t, s, 80, 24).types("s")
	left, width := p.barPlace()
	if p.take(tea.MouseClickMsg{X: left + width - 1, Y: 22}); !p.shows("ok  shop/cart") {
		t.Error("a click on the bar's end does not seek")
	}
}

func TestPlayerKeepsTime(t *testing.T) {
	// It ran for 78 seconds, of which 60 were one wait, and a day lay between its runs.
	for keys, want := range map[string]int{"s i space": 78, "s i + + space": 20, "space": 17} {
		p, seconds := watch(t, fixTheCart(80, 24).session(), 80, 24).types(keys), 0
		for ; p.playing && seconds < 1000; seconds++ {
			p.take(frameDue(p.ticked.Add(time.Second)))
		}
		if seconds != want || !p.shows("ok  shop/cart") {
			t.Errorf("after %s it played for %d seconds", keys, seconds)
		}
	}
}

func TestPlayerStepsThroughALongHistory(t *testing.T) {
	h := &past{now: noon}
	h.start(0, "make", 80, 24)
	for i := range 3 * eventWindow {
		h.note(time.Millisecond, event.Event{Kind: event.Exec, Target: fmt.Sprint("cc ", i, ".c"), PID: 3 + i, Parent: 2})
	}
	p := watch(t, h.session(), 80, 24).types("s")
	if p.types(strings.Repeat("j ", 2*eventWindow)); p.scene.lines[p.current()].Text != fmt.Sprint("cc ", 2*eventWindow-1, ".c") || len(p.scene.lines) > 2*eventWindow {
		t.Errorf("it is at %+v of %d", p.scene.lines[p.current()], len(p.scene.lines))
	}
}

func TestPlayerShowsTheEventsOfADamagedRecording(t *testing.T) {
	h := fixTheCart(80, 24)
	h.taped[0] = '?'
	if p := watch(t, h.session(), 80, 24).types("r"); !p.shows("recording is damaged") || !p.shows("is a denied host") {
		t.Errorf("it shows\n%s", strings.Join(p.lines(), "\n"))
	}
}

func TestPlayerSaysThatADiffIsInexact(t *testing.T) {
	exact := fixTheCart(80, 24).session()
	s := exact
	s.Changes = func(seq int64) ([]workspace.Change, map[string]bool, error) {
		changes, _, err := exact.Changes(seq)
		return changes, map[string]bool{"cart/total.go": true}, err
	}
	if !watch(t, s, 80, 24).shows("redacted") || !watch(t, s, 80, 24).types("f").shows(story.Inexact) || watch(t, exact, 80, 24).types("f").shows(story.Inexact) {
		t.Error("only a redacted file should be marked, in the summary and at its diff")
	}
}

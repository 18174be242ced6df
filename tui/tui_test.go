package tui

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/oxpen/oxpen/approvals"
	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/workspace"
)

var update = flag.Bool("update", false, "write the golden files")

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.Local)

var styling = regexp.MustCompile("\x1b\\[[0-9;]*m")

// golden compares the text, and checks that nothing but oxpen's own styling is a control character.
func golden(t *testing.T, name string, lines []string, width int) {
	t.Helper()
	got := ""
	for _, line := range lines {
		line = styling.ReplaceAllString(line, "")
		if ansi.StringWidth(line) != width || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Errorf("%s: %q is not %d cells of text", name, line, width)
		}
		got += strings.TrimRight(line, " ") + "\n"
	}
	file := "testdata/" + name + ".golden"
	if *update {
		if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, _ := os.ReadFile(file); got != string(want) {
		t.Errorf("%s is out of date; `go test ./tui -update` writes this:\n%s", file, got)
	}
}

const hostile = "a\x1b[2J\x1b[31m\r\n\u202egpj.exe"

var connect = approvals.Question{
	ID: "q1", Session: "aaaaaaaaaaaa", Asked: noon.Add(-7 * time.Second), Waiting: 2, Until: noon.Add(293 * time.Second),
	Request: approvals.Request{
		Kind: event.Connect, Target: "docs.example.com:443", Covers: "docs.example.com",
		Rule: "built-in network.default", Reason: "docs.example.com is not an allowed host",
		Processes: []approvals.Process{{Command: "curl -s https://docs.example.com/api"}, {Command: "bash -c 'curl -s https://docs.example.com/api | head'"}, {Command: "agent"}},
	},
}

func TestPromptViews(t *testing.T) {
	long := approvals.Question{ID: "q2", Request: approvals.Request{
		Kind: event.Exec, Target: "deploy " + hostile + strings.Repeat(" --word 日本", 150), Covers: hostile, Program: hostile, Rule: hostile, Reason: hostile, Cwd: hostile,
		Processes: []approvals.Process{{Command: hostile}},
	}}
	for name, p := range map[string]prompt{
		"connect": {question: connect, pending: 3},
		"unarmed": {question: connect, armedAt: noon.Add(time.Second)},
		"reason":  {question: connect, typing: true, reason: []rune("use the mirror")},
		"hostile": {question: long},
	} {
		for _, size := range [][2]int{{80, 24}, {160, 50}} {
			p.session = "fix"
			box, width := p.view(size[0], size[1], noon)
			if golden(t, fmt.Sprintf("prompt-%s-%dx%d", name, size[0], size[1]), box, width); len(box) > size[1] {
				t.Errorf("%s has %d lines", name, len(box))
			}
		}
	}
}

func press(name string) tea.KeyPressMsg {
	if code, ok := map[string]rune{"enter": tea.KeyEnter, "esc": tea.KeyEscape, "tab": tea.KeyTab}[name]; ok {
		return tea.KeyPressMsg{Code: code}
	}
	return tea.KeyPressMsg{Code: rune(name[0]), Text: name}
}

func TestPromptWaitsForQuiet(t *testing.T) {
	var p prompt
	now := noon
	p.show(connect, 1, now)
	after := func(pause time.Duration, key string, want choice) {
		t.Helper()
		now = now.Add(pause)
		if got, _ := p.key(press(key), now); got != want {
			t.Errorf("%q after %s gives %d, want %d", key, now.Sub(noon), got, want)
		}
	}
	for range 5 {
		after(quietPeriod*4/5, "y", undecided)
	}
	// A word that starts with another letter answers nothing, however long the pause before it.
	after(time.Minute, "w", undecided)
	after(quietPeriod/5, "a", undecided)
	after(time.Minute, "enter", undecided)
	after(quietPeriod, "y", answered)
	p.show(approvals.Question{ID: "next"}, 1, now)
	after(quietPeriod/5, "y", undecided)
	after(quietPeriod, "a", undecided) // it covers nothing
	after(quietPeriod, "n", answered)
}

type source struct {
	did    []string
	status Session // of the one that runs
}

func (s *source) Sessions() ([]Session, error) {
	failed := 1
	info := func(id, name, command string, age time.Duration, exit *int) workspace.Info {
		return workspace.Info{ID: strings.Repeat(id, 12), Name: name, Root: "/home/dev/shop", Command: command, Started: noon.Add(-age), Exit: exit}
	}
	running := s.status
	running.Info, running.State, running.Questions = info("a", "fix", "agent --unattended", 12*time.Minute, nil), workspace.Running, []approvals.Question{connect}
	return []Session{
		{Info: info("b", "", "go test ./...", time.Minute, &failed), State: workspace.Stopped},
		running,
		{Info: info("c", "docs", hostile, 50*time.Hour, nil), State: workspace.Interrupted},
	}, nil
}

func (s *source) Events(string) func() ([]event.Event, error)        { return nil }
func (s *source) Files(context.Context, string, func([]File, error)) {}
func (s *source) Answerer(string) Answerer                           { return s }
func (s *source) Attach(string) *exec.Cmd                            { return nil }
func (s *source) Review(string) *exec.Cmd                            { return nil }
func (s *source) Replay(string) *exec.Cmd                            { return nil }
func (s *source) DenyAll(approvals.Answer) (int, error)              { return 0, nil }

func (s *source) Stop(id string) error {
	s.did = append(s.did, "stop "+id)
	return nil
}

func (s *source) Answer(id string, a approvals.Answer) error {
	s.did = append(s.did, fmt.Sprint(id, " ", a))
	return nil
}

func busyDashboard(width, height int) (*dashboard, *source) {
	s := &source{}
	d := newDashboard(context.Background(), s, "/home/dev")
	d.now = func() time.Time { return noon }
	d.Update(tea.WindowSizeMsg{Width: width, Height: height})
	d.Update(d.readSessions())
	events := []event.Event{{Kind: event.Start, Target: "agent --unattended"}}
	for i := range 40 {
		events = append(events, event.Event{Kind: event.Exec, Target: fmt.Sprint("go test ./part", i)})
	}
	events = append(events,
		event.Decided(event.Connect, "api.example.com:443", policy.Decision{Verdict: policy.Allow}),
		event.Decided(event.Connect, "paste.example.org:443", policy.Decision{Reason: "paste.example.org is a denied host"}),
		event.Decided(event.Exec, hostile, policy.Decision{Reason: hostile}))
	for i := range events {
		events[i].Time = noon.Add(time.Duration(i-100) * time.Second)
	}
	d.Update(eventsRead{of: d.chosen, events: events})
	d.Update(filesRead{of: d.chosen, files: []File{{"cart/total.go", workspace.Modified, 12, 3}, {"cart/日本.go", workspace.Added, 40, 0}, {hostile, workspace.Deleted, 0, 1}}})
	return d, s
}

func TestDashboardViews(t *testing.T) {
	for name, keys := range map[string]string{"busy": "", "help": "?", "answer": "p", "search": "4 / p a r t 3", "stop": "x"} {
		for _, size := range [][2]int{{80, 24}, {160, 50}} {
			d, _ := busyDashboard(size[0], size[1])
			for key := range strings.FieldsSeq(keys) {
				d.Update(press(key))
			}
			golden(t, fmt.Sprintf("dashboard-%s-%dx%d", name, size[0], size[1]), d.lines(), size[0])
		}
	}
	d, _ := busyDashboard(80, 24)
	d.Update(sessionsRead{})
	golden(t, "dashboard-empty-80x24", d.lines(), 80)
}

func TestDashboardFillsEverySize(t *testing.T) {
	for height := range 60 {
		width := 20 + 2*height
		d, _ := busyDashboard(width, height)
		for _, key := range []string{"G", "tab", "?", "esc", "p"} {
			if d.Update(press(key)); width >= minWidth && height >= minHeight && len(d.lines()) != height {
				t.Errorf("%dx%d has %d lines after %s", width, height, len(d.lines()), key)
			}
		}
	}
}

func TestDashboardActs(t *testing.T) {
	d, s := busyDashboard(80, 24)
	for key := range strings.FieldsSeq("x n x y p s j x y") {
		if cmd := d.keyed(press(key)); cmd != nil {
			cmd()
		}
	}
	if got := strings.Join(s.did, "; "); got != "stop aaaaaaaaaaaa; q1 {true session  dashboard}" {
		t.Errorf("it did: %s", got)
	}
}

func TestDashboardWheelScrollsThePaneBeneathIt(t *testing.T) {
	d, _ := busyDashboard(80, 24)
	shows := func(want string) bool { return strings.Contains(strings.Join(d.lines(), ""), want) }
	wheel := func(button tea.MouseButton) {
		for range 5 {
			d.Update(tea.MouseWheelMsg{X: 50, Y: 12, Button: button})
		}
	}
	if wheel(tea.MouseWheelUp); shows("part39") || !shows("part22") {
		t.Error("it did not scroll back")
	}
	if wheel(tea.MouseWheelDown); !shows("part39") || !d.panes[activityPane].follows {
		t.Error("it does not follow again")
	}
}

func (s *source) Publish(id string, port uint16) (string, error) {
	s.did = append(s.did, fmt.Sprint("publish ", id, " ", port))
	return "127.0.0.1:3000", nil
}

func TestDashboardShowsGaugesAndOffersAPort(t *testing.T) {
	for _, size := range [][2]int{{80, 24}, {160, 50}} {
		d, s := busyDashboard(size[0], size[1])
		s.status = Session{
			Gauges:      []Gauge{{"time", "12m", "1h", 0.2}, {"tokens", "850000", "1000000", 0.85}, {"upload for docs.example.com", "100 KB", "100 KB", 1}},
			Unpublished: []uint16{3000}, Published: []string{"127.0.0.1:8080 → 80"}, Notice: hostile,
		}
		d.Update(d.readSessions())
		golden(t, fmt.Sprintf("dashboard-gauges-%dx%d", size[0], size[1]), d.lines(), size[0])
		if d.keyed(press("o"))(); len(s.did) != 1 || s.did[0] != "publish aaaaaaaaaaaa 3000" {
			t.Errorf("did %q", s.did)
		}
	}
}

package tui

import (
	"image"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/oxpen/oxpen/internal/story"
)

func (p *player) keyed(k tea.KeyPressMsg) tea.Cmd {
	key := k.String()
	switch {
	case key == "ctrl+c" || key == "q" && p.mode != typingQuery && p.mode != listingKeys:
		return tea.Quit
	case p.mode == typingQuery:
		if !p.query.edit(k) {
			p.mode = watching
			p.find(toNearestMatch(p.query.filter))
		}
	case p.mode == findingMatch && key == "esc" && p.abandon != nil:
		p.abandon()
	case p.mode == listingKeys:
		p.mode = watching
	case key == "?":
		p.mode = listingKeys
	case p.onSummary && p.summaryKeyed(key), p.travel(key):
	case !p.onSummary:
		p.adjust(key)
	}
	return nil
}

func (p *player) summaryKeyed(key string) bool {
	const page = 10
	_, items := p.summaryRows()
	switch by := steps(key, page); {
	case by != 0 && by == max(min(by, page), -page): // g and G go to the session's ends
		p.chosen = max(min(p.chosen+by, len(items)), 0)
	case key == "enter" && p.chosen > 0 && p.chosen <= len(items):
		item := items[p.chosen-1]
		p.jump(toEvent(item.Seq), item.stage)
	case key == "enter":
		p.play()
	case key == "s" || key == "esc" || key == "tab":
		p.onSummary = false
	default:
		return false
	}
	return true
}

var landmarkKeys = map[string]story.Landmark{"r": story.Refusal, "a": story.Approval, "f": story.FileChange}

// travel takes the keys that go to another moment.
func (p *player) travel(key string) bool {
	lower, way := strings.ToLower(key), 1
	if lower != key {
		way = -1
	}
	switch key {
	case "space":
		if p.playing = !p.playing; p.playing {
			p.play()
		}
	case "r", "R", "a", "A":
		p.jump(toLandmark(landmarkKeys[lower], way), eventsStage)
	case "f", "F":
		p.jump(toLandmark(story.FileChange, way), changesStage)
	case "/":
		p.mode, p.query.filter = typingQuery, ""
	case "n", "N":
		p.find(toMatch(p.query.filter, way))
	case "right", "l":
		p.seek(skip(5 * time.Second))
	case "left", "h":
		p.seek(skip(-5 * time.Second))
	case "g", "home":
		p.seek(toElapsed(0))
	case "G", "end":
		p.toEnd()
	case "0", "1", "2", "3", "4", "5", "6", "7", "8", "9":
		p.seek(toElapsed(p.clock.Length() / 10 * time.Duration(key[0]-'0')))
	default:
		return false
	}
	return true
}

func (p *player) find(m move) {
	if p.query.filter != "" {
		p.jump(m, eventsStage)
		p.mode = findingMatch
	}
}

func (p *player) adjust(key string) {
	const sideways = 16
	switch key {
	case "s":
		p.onSummary, p.playing = true, false
	case "esc":
		p.query.filter, p.zoomed = "", false
	case "+", "=":
		p.speed = min(p.speed+1, len(speeds)-1)
	case "-":
		p.speed = max(p.speed-1, 0)
	case "i":
		p.skipIdle = !p.skipIdle
	case "tab":
		p.turn(1)
	case "shift+tab":
		p.turn(stageCount - 1)
	case "z", "enter":
		p.zoomed = !p.zoomed
	case "v":
		p.split, p.diffWidth = !p.split, 0
	case "]", "[":
		p.jump(byFiles(map[string]int{"]": 1, "[": -1}[key]), changesStage)
	case "L", "shift+right":
		p.pan(sideways, 0)
	case "H", "shift+left":
		p.pan(-sideways, 0)
	default:
		p.scroll(p.focus, steps(key, max(p.areas()[p.focus].Dy()-3, 1)))
	}
}

func (p *player) turn(by stage) {
	if p.focus = (p.focus + by) % stageCount; p.focus != terminalStage {
		p.lower = p.focus
	} else if p.noTape != "" {
		p.turn(by)
	}
}

func (p *player) scroll(s stage, by int) {
	switch {
	case by == 0:
	case s == terminalStage:
		p.pan(0, by)
	case s == eventsStage:
		p.jump(byLines(by), eventsStage)
	default:
		p.diffTop = max(min(p.diffTop+by, len(p.diffRows)-(p.areas()[changesStage].Dy()-2)), 0)
	}
}

func (p *player) pan(dx, dy int) {
	p.panX, p.panY = p.panX+dx, p.panY+dy
	room := p.terminalRoom()
	view := p.viewport(room)
	p.panX, p.panY = view.X, view.Y-p.followed(room.Y)
}

func (p *player) pointed(msg tea.MouseMsg) {
	at := image.Pt(msg.Mouse().X, msg.Mouse().Y)
	_, clicked := msg.(tea.MouseClickMsg)
	by := map[tea.MouseButton]int{tea.MouseWheelUp: -1, tea.MouseWheelDown: 1}[msg.Mouse().Button]
	if p.onSummary || p.mode != watching {
		return
	}
	if left, width := p.barPlace(); clicked && at.Y == p.height-2 && at.X >= left && at.X < left+width {
		p.seek(toElapsed(time.Duration(float64(p.clock.Length()) * float64(at.X-left) / float64(max(width-1, 1)))))
	}
	for i, area := range p.areas() {
		switch s := stage(i); {
		case !at.In(area):
		case !clicked:
			p.scroll(s, by)
		case s == eventsStage:
			_, seqs := p.eventLines(area.Dx()-4, area.Dy()-2)
			if y := at.Y - area.Min.Y - 1; y >= 0 && y < len(seqs) {
				p.jump(toEvent(seqs[y]), s)
			}
			p.focus = s
		default:
			p.focus = s
		}
	}
}

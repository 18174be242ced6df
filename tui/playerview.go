package tui

import (
	"fmt"
	"image"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/oxpen/oxpen/internal/story"
	"github.com/oxpen/oxpen/internal/text"
)

const minPlayerHeight = 14

// areas gives each pane's place, which is empty if it is out of sight. Beneath are the bar and the footer.
// The terminal has a frame where that costs none of its columns, and else only a rule above it.
func (p *player) areas() (a [stageCount]image.Rectangle) {
	const narrowest, lowest = 48, 8 // of the other panes
	width, height := p.width, p.height-2
	framed := max(p.tapeSize[0], 60) + 4
	switch {
	case p.zoomed:
		a[p.focus] = image.Rect(0, 0, width, height)
		return a
	case p.noTape == "" && width >= framed+narrowest && height >= min(p.tapeSize[1], 24)+2+lowest:
		foot := min(p.tapeSize[1]+2, height-max(height/4, lowest))
		a[terminalStage], a[changesStage], a[eventsStage] = image.Rect(0, 0, framed, foot), image.Rect(0, foot, framed, height), image.Rect(framed, 0, width, height)
		return a
	}
	top := 1
	if p.noTape == "" {
		top = min(p.tapeSize[1]+1, height-min(max(height*3/10, lowest), height/2))
	}
	switch a[terminalStage] = image.Rect(0, 0, width, top); {
	case width >= 2*narrowest+20:
		a[eventsStage], a[changesStage] = image.Rect(0, top, width/2, height), image.Rect(width/2, top, width, height)
	case height-top >= 2*lowest+2:
		middle := (top + height) / 2
		a[eventsStage], a[changesStage] = image.Rect(0, top, width, middle), image.Rect(0, middle, width, height)
	default:
		a[p.lower] = image.Rect(0, top, width, height)
	}
	return a
}

func (p *player) inSight(s stage) bool { return !p.areas()[s].Empty() }

func (p *player) View() tea.View {
	return tea.View{Content: strings.Join(p.lines(), "\n"), AltScreen: true, MouseMode: tea.MouseModeCellMotion, WindowTitle: "oxpen replay"}
}

func (p *player) lines() (lines []string) {
	switch {
	case p.width == 0:
		return nil
	case p.width < minWidth || p.height < minPlayerHeight:
		return []string{fmt.Sprintf("The player needs %dx%d.", minWidth, minPlayerHeight), keys("q", "quit")}
	case p.onSummary:
		lines = p.drawSummary()
	default:
		lines = make([]string, p.height-2, p.height)
		areas, draw := p.areas(), [stageCount]func(image.Rectangle) []string{p.drawTerminal, p.drawEvents, p.drawChanges}
		order := []stage{terminalStage, eventsStage, changesStage}
		if areas[changesStage].Min.X < areas[eventsStage].Min.X {
			order[1], order[2] = order[2], order[1]
		}
		for _, s := range order {
			if area := areas[s]; !area.Empty() {
				for y, line := range draw[s](area) {
					lines[area.Min.Y+y] += line
				}
			}
		}
		lines = append(lines, p.drawBar())
	}
	if lines = append(lines, fit(" "+p.footer(), p.width)); p.mode == listingKeys {
		width, help := min(p.width-2, 70), playerHelp()
		return over(lines, frame{style: accent, title: bold.Render("Keys")}.around(help, width, min(len(help)+2, p.height)), (p.width-width)/2, width)
	}
	return lines
}

func (p *player) isFramed() bool { return !p.zoomed && p.areas()[terminalStage].Dx() < p.width }

func (p *player) terminalRoom() image.Point {
	if p.isFramed() {
		return p.areas()[terminalStage].Size().Sub(image.Pt(4, 2))
	}
	return p.areas()[terminalStage].Size().Sub(image.Pt(0, 1))
}

// followed is the first line to show of a screen that does not fit: a match if it is paused at one, or the cursor, or the last text.
func (p *player) followed(room int) int {
	last := len(p.frame.Lines) - 1
	for last > p.frame.Cursor.Y && len(p.frame.Lines[last]) == 0 {
		last--
	}
	top, wanted := max(last+1-room, 0), strings.ToLower(p.query.filter)
	for y := last; y >= 0 && wanted != "" && !p.playing; y-- {
		if strings.Contains(strings.ToLower(p.frame.Lines[y].String()), wanted) {
			return min(top, y)
		}
	}
	if !p.frame.CursorHidden {
		return min(top, max(p.frame.Cursor.Y-room/2, 0))
	}
	return top
}

// viewport is the first cell of the screen that is shown.
func (p *player) viewport(room image.Point) image.Point {
	return image.Pt(max(min(p.panX, p.frame.Width-room.X), 0), max(min(p.followed(room.Y)+p.panY, len(p.frame.Lines)-room.Y), 0))
}

func (p *player) drawTerminal(area image.Rectangle) []string {
	if p.noTape != "" {
		return []string{fit(" "+faint.Render(text.Safe(p.noTape)), area.Dx())}
	}
	room := p.terminalRoom()
	from, f := p.viewport(room), focused(frame{style: faint, title: "Terminal"}, p.focus == terminalStage)
	content := make([]string, room.Y)
	for y := from.Y; y < min(from.Y+room.Y, len(p.frame.Lines)); y++ {
		line := p.frame.Lines[y]
		drawn := highlighted(line.ANSI(), p.query.filter)
		if x := p.frame.Cursor.X; y == p.frame.Cursor.Y && !p.frame.CursorHidden && x >= line.Width() {
			drawn += strings.Repeat(" ", x-line.Width()) + faint.Reverse(true).Render(" ")
		}
		content[y-from.Y] = ansi.TruncateLeft(drawn, from.X, "")
	}
	switch height := len(p.frame.Lines); {
	case p.tapeErr != nil:
		f.note = red.Render(text.Safe(text.Shorten(p.tapeErr.Error(), area.Dx()-20)))
	case height == 0:
		content[0] = faint.Render("no output yet")
	case p.frame.Width > room.X:
		f.note = keys("H L", faint.Render(fmt.Sprintf("columns %d-%d of %d", from.X+1, from.X+room.X, p.frame.Width))) + "  "
		fallthrough
	default:
		if height > room.Y {
			f.note += faint.Render(fmt.Sprintf("lines %d-%d of %d", from.Y+1, from.Y+room.Y, height))
		}
		f.note = strings.TrimSpace(f.note)
	}
	if p.isFramed() {
		return f.around(content, area.Dx(), area.Dy())
	}
	return append([]string{f.edge("─", f.title, f.note, "─", area.Dx())}, mapped(content, func(line string) string { return fit(line, area.Dx()) })...)
}

// highlighted marks where styled text holds what is searched for.
func highlighted(line, wanted string) string {
	if wanted == "" {
		return line
	}
	bare, wanted := strings.ToLower(ansi.Strip(line)), strings.ToLower(wanted)
	var found []lipgloss.Range
	for at, width := 0, ansi.StringWidth(wanted); width > 0; at += len(wanted) {
		i := strings.Index(bare[at:], wanted)
		if i < 0 {
			break
		}
		at += i
		x := ansi.StringWidth(bare[:at])
		found = append(found, lipgloss.NewRange(x, x+width, yellow.Reverse(true)))
	}
	return lipgloss.StyleRanges(line, found...)
}

var landmarkMarks = []struct {
	story.Landmark
	piece
}{{story.FileChange, piece{yellow, "◆"}}, {story.Approval, piece{urgent, "?"}}, {story.Refusal, piece{red, "✗"}}}

// barPlace leaves room for the time on the left, and the speed on the right.
func (p *player) barPlace() (left, width int) {
	left = 2*len(story.Stopwatch(p.clock.Length())) + 5
	return left, p.width - left - 17
}

func (p *player) drawBar() string {
	left, width := p.barPlace()
	cellOf := func(when time.Time) int {
		return min(max(int(float64(width-1)*float64(p.clock.Elapsed(when))/float64(max(p.clock.Length(), 1))+0.5), 0), width-1)
	}
	cells, now := make([]piece, width), cellOf(p.when)
	for x := range cells {
		if cells[x] = (piece{faint, "─"}); x <= now {
			cells[x] = piece{accent, "━"}
		}
	}
	for _, m := range landmarkMarks {
		for _, when := range p.summary.Marks[m.Landmark] {
			cells[cellOf(when)] = m.piece
		}
	}
	cells[now] = piece{accent.Bold(true), "●"}
	state, idle := yellow.Render("‖"), faint.Render("real time")
	if p.playing {
		state = green.Render("▶")
	} else if p.ended() {
		state = faint.Render("■")
	}
	if p.skipIdle {
		idle = faint.Render("skip idle")
	}
	length := story.Stopwatch(p.clock.Length())
	elapsed := fmt.Sprintf(" %s %*s%s", state, len(length), story.Stopwatch(p.clock.Elapsed(p.when)), faint.Render("/"+length))
	return fit(elapsed, left) + row{left: cells}.render(width, false) + fit(fmt.Sprintf(" %g× %s", speeds[p.speed], idle), p.width-left-width)
}

func (p *player) footer() string {
	switch {
	case p.mode == typingQuery:
		return "/" + text.Safe(p.query.filter) + selected.Render(" ") + "  " + keys("enter", "find", "esc", "cancel")
	case p.mode == findingMatch:
		return "searching…  " + keys("esc", "stop")
	case p.notice != "" && p.isFailure:
		return red.Render(text.Safe(p.notice))
	case p.notice != "":
		return yellow.Render(text.Safe(p.notice))
	case p.onSummary:
		return keys("space", "play", "↑ ↓ enter", "go to an item", "G", "end", "/", "search", "?", "help", "q", "quit")
	}
	pairs := []string{"space", map[bool]string{true: "pause", false: "play"}[p.playing], "← →", "seek", "r a f", "jump", "/", "search"}
	if p.query.filter != "" {
		pairs = append(pairs[:6], "n N", "match")
	}
	if pairs = append(pairs, "tab", "pane"); p.width >= 140 {
		pairs[5] = "next refusal, approval, file"
		pairs = append(pairs, "z", "zoom", "+ -", "speed", "i", "idle", "s", "summary")
	}
	return keys(append(pairs, "?", "help", "q", "quit")...)
}

func playerHelp() []string {
	return append(keyTable([][2]string{
		{"space", "play or pause"},
		{"← →  0-9  g G", "by 5 seconds; to a tenth; to the start or end"},
		{"+ -  i", "faster or slower; skip idle time, or not"},
		{"r  a  f", "to the next refusal, approval or file change"},
		{"R  A  F", "to the previous one"},
		{"/  n N", "search events and output; next or previous match"},
		{"tab  z", "change pane; give it the whole screen"},
		{"↑ ↓  pgup pgdn", "from event to event, or scroll the pane"},
		{"H L", "move across a terminal that is too wide"},
		{"] [  v", "next or previous changed file; side by side"},
		{"s", "the summary"},
		{"q", "quit"},
	}), "", red.Render("✗")+" refusal  "+urgent.Render("?")+" approval  "+yellow.Render("◆")+" file change  "+faint.Render("a click on the bar seeks"))
}

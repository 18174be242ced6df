package e2e

import (
	"fmt"
	"html"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/oxpen/oxpen/internal/screen"
)

// A cell and the margin, in pixels.
const cellWidth, cellHeight, margin = 8, 17, 12

const paper, ink = "#16181d", "#d7dae0"

var palette = [16]string{
	"#16181d", "#f07178", "#8fce7a", "#e5c07b", "#6cb0f2", "#c792ea", "#5fc5d0", "#d7dae0",
	"#7f8796", "#ff8b92", "#a8e293", "#f5d491", "#8cc4ff", "#ddb0ff", "#80dde6", "#ffffff",
}

func hexOf(c screen.Colour, standard string) string {
	switch {
	case c == 0:
		return standard
	case c&screen.Direct != 0:
		return fmt.Sprintf("#%06x", uint32(c&^screen.Direct))
	case c&^screen.Indexed < 16:
		return palette[c&^screen.Indexed]
	}
	r, g, b, _ := ansi.IndexedColor(c &^ screen.Indexed).RGBA()
	return fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8)
}

// svgOf fits each span to its cells, so that the columns hold in any font.
func svgOf(frame screen.Frame) string {
	var grounds, texts strings.Builder
	for row, line := range frame.Lines {
		x, y := margin, margin+row*cellHeight
		for _, span := range line {
			width, has := span.Width*cellWidth, span.Style.Attributes
			fore, back := hexOf(span.Style.Foreground, ink), hexOf(span.Style.Background, paper)
			if has&screen.Reverse != 0 {
				fore, back = back, fore
			}
			if back != paper {
				fmt.Fprintf(&grounds, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, width, cellHeight, back)
			}
			style := ""
			if has&screen.Bold != 0 {
				style += ` font-weight="bold"`
			}
			if has&screen.Faint != 0 {
				style += ` opacity=".6"`
			}
			if strings.TrimSpace(span.Text) != "" {
				fmt.Fprintf(&texts, `<text x="%d" y="%d" textLength="%d" fill="%s"%s>%s</text>`+"\n",
					x, y+cellHeight-4, width, fore, style, strings.ReplaceAll(html.EscapeString(span.Text), " ", "\u00a0"))
			}
			x += width
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="'DejaVu Sans Mono',Menlo,Consolas,monospace" font-size="13.3">
<rect width="100%%" height="100%%" rx="8" fill="%s"/>
<g shape-rendering="crispEdges">
%s</g>
%s</svg>
`, frame.Width*cellWidth+2*margin, len(frame.Lines)*cellHeight+2*margin, paper, &grounds, &texts)
}

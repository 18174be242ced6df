package screen

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestCanvasShowsALongLogAsLineByLine(t *testing.T) {
	for _, odd := range []string{"", "\x1b[44m", "\x1b[m", "\x1b[K", "\x1b7", "\x1b(0", "\x1b[2;4r", "\x1b[?7l", "\x1b[3A", "\x1b[?1049h"} {
		quick, slow := NewCanvas(20, 6), NewCanvas(20, 6)
		for _, c := range []*Canvas{quick, slow} {
			c.Draw([]byte("\x1b[5Hleft from before\x1b[H\x1b[1m"))
		}
		var log strings.Builder
		for i := range 60 {
			line := fmt.Sprintf("\x1b[3%dm%s\r\n", i%8, strings.Repeat("q", i%30))
			if i == 10 {
				line += odd
			}
			log.WriteString(line)
			slow.Draw([]byte(line))
		}
		if quick.Draw([]byte(log.String())); !reflect.DeepEqual(quick.KeyFrame(), slow.KeyFrame()) {
			t.Errorf("with %q it has\n%q, not\n%q", odd, quick.KeyFrame(), slow.KeyFrame())
		}
	}
}

func TestCanvasKeepsTheCursorsLineWhenItShrinks(t *testing.T) {
	c := NewCanvas(20, 4)
	c.Draw([]byte("1\r\n2\r\n3\r\n$ "))
	c.Resize(20, 2)
	if c.Draw([]byte("ls")); c.Frame().String() != "3\n$ ls" {
		t.Errorf("it shows %q", c.Frame())
	}
}

func TestFrameHasOnlyTextAndStyles(t *testing.T) {
	c := NewCanvas(20, 2)
	c.Draw([]byte("\x1b]8;;https://example.com\aa\u202eb\x1b[8;1;38;2;1;2;3;104m日\x1b[m"))
	if got := c.Frame().Lines[0].ANSI(); got != "ab\x1b[0;1;38;2;1;2;3;104m日\x1b[m" {
		t.Errorf("it gives %q", got)
	}
}

package console

import (
	"regexp"
	"sync"
	"time"
)

// A Chord is Ctrl-] and then a key, which is for oxpen and not for the command.
type Chord byte

// The chords, by their second key.
const (
	Detach    Chord = 'd'
	Questions Chord = 'a'
)

// chordWait is how long Ctrl-] waits for its second key. Then it goes to the command.
const chordWait = 2 * time.Second

// keyForms also match the keys as kitty's protocol and xterm's modifyOtherKeys send them, with Caps Lock or Num Lock.
var keyForms = sync.OnceValue(func() (forms struct{ prefix, detach, questions, release *regexp.Regexp }) {
	forms.prefix = regexp.MustCompile(`\x1d|\x1b\[93[:\d]*;(5|69|133|197)(:1)?u|\x1b\[27;5;93~`)
	forms.detach = regexp.MustCompile(`^(d|\x1b\[100[:;\d]*u)`)
	forms.questions = regexp.MustCompile(`^(a|\x1b\[97[:;\d]*u)`)
	forms.release = regexp.MustCompile(`^\x1b\[[:\d]+;\d+:[23]u`)
	return forms
})

// A chordReader takes chords out of the keys.
type chordReader struct {
	held  []byte // the Ctrl-] that waits
	since time.Time
}

// read returns the keys that are for the command. Call it with none from time to time.
func (r *chordReader) read(keys []byte, now time.Time) (pass []byte, chord Chord) {
	if r.held != nil && now.Sub(r.since) > chordWait {
		pass, r.held = r.held, nil
	}
	for forms := keyForms(); len(keys) > 0; {
		at := forms.prefix.FindIndex(keys)
		switch {
		case r.held == nil && at == nil:
			return append(pass, keys...), 0
		case r.held == nil:
			pass, r.held, r.since = append(pass, keys[:at[0]]...), append([]byte{}, keys[at[0]:at[1]]...), now
			keys = keys[at[1]:]
		case forms.release.Match(keys):
			keys = keys[len(forms.release.Find(keys)):]
		case forms.detach.Match(keys):
			r.held = nil
			return pass, Detach
		case forms.questions.Match(keys):
			r.held = nil
			return pass, Questions
		default:
			if pass, r.held = append(pass, r.held...), nil; at != nil && at[0] == 0 {
				keys = keys[at[1]:] // twice means once
			}
		}
	}
	return pass, 0
}

package recording

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"

	"github.com/charmbracelet/x/vt"

	"github.com/oxpen/oxpen/internal/redact"
	"github.com/oxpen/oxpen/internal/screen"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

const secret = "correct-horse-battery"

// A tape is a recording in memory, with a clock that moves only when it is told to.
type tape struct {
	*Writer
	mu     sync.Mutex
	data   []byte
	pieces int
	now    time.Time
}

func newTape() *tape {
	t := &tape{now: noon}
	t.resume()
	return t
}

func (t *tape) resume() {
	t.Writer = NewWriter(Options{
		Tape: func(piece []byte) error {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.data, t.pieces = append(t.data, piece...), t.pieces+1
			return nil
		},
		Offset:  func() (int64, error) { return t.stored().Size(), nil },
		Secrets: func(text []byte) []redact.Span { return redact.Known(text, secret) },
		Now:     func() time.Time { return t.wait(0) },
	})
}

func (t *tape) wait(d time.Duration) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.now = t.now.Add(d)
	return t.now
}

// show writes each part a second after the last.
func (t *tape) show(parts ...string) *tape {
	for _, part := range parts {
		t.wait(time.Second)
		t.Terminal([]byte(part))
	}
	return t
}

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// stored is what a kill would leave.
func (t *tape) stored() *io.SectionReader {
	t.mu.Lock()
	defer t.mu.Unlock()
	return section(t.data)
}

func (t *tape) end() *io.SectionReader {
	_ = t.Close() // Tape never fails
	return t.stored()
}

func frameAt(tb testing.TB, from *io.SectionReader, when time.Time) screen.Frame {
	tb.Helper()
	r, err := Open(from)
	if err == nil {
		err = r.Seek(tb.Context(), when)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return r.Frame()
}

var never = noon.AddDate(100, 0, 0)

func lastScreen(tb testing.TB, from *io.SectionReader) string {
	tb.Helper()
	return frameAt(tb, from, never).String()
}

func transcript(tb testing.TB, from *io.SectionReader) string {
	tb.Helper()
	var lines []string
	if err := NewTranscript(from, func(line string) { lines = append(lines, line) }).Until(tb.Context(), never, true); err != nil {
		tb.Fatal(err)
	}
	return strings.Join(lines, "\n")
}

func scribble(rng *rand.Rand) string {
	n := func(below int) int { return rng.IntN(below) + 1 }
	var s strings.Builder
	for range n(60) {
		s.WriteString([]string{
			"some words ", "日本語 ", "é👍 ", "\r\n", "\r\n", "\t", strings.Repeat("long ", n(30)), "\x1b[K", "\x1b[m", "\x1b[1;4m", "\x1b7", "\x1b8", "\x1bM",
			fmt.Sprintf("\x1b[%d;%dH", n(30), n(100)), fmt.Sprintf("\x1b[38;5;%dm", n(255)), fmt.Sprintf("\x1b[48;2;%d;0;9m", n(255)),
			"\x1b(0lqk\x1b(B", "\x1b[2L", "\x1b[3P", "\x1b]0;title\a",
		}[rng.IntN(20)])
	}
	if rng.IntN(30) == 0 {
		s.WriteString([]string{"\x1b[?1049h", "\x1b[?1049l", "\x1b[3;15r", "\x1b[r", "\x1b[2J", "\x1b[?25l", "\x1b[?25h", "\x1b[?7l", "\x1b[?7h"}[rng.IntN(9)])
	}
	return s.String()
}

func TestEveryMomentIsAsItWas(t *testing.T) {
	rng, tape := rand.New(rand.NewPCG(1, 2)), newTape()
	live, moments := screen.NewCanvas(80, 24), map[time.Time]screen.Frame{}
	for i := range 6000 {
		switch {
		case i%2000 == 1999:
			tape.end()
			tape.resume()
			live = screen.NewCanvas(80, 24)
		case i%500 == 250:
			width, height := 60+rng.IntN(60), 20+rng.IntN(20)
			tape.wait(time.Second)
			tape.Resize(width, height)
			live.Resize(width, height)
		}
		output := scribble(rng) + "."
		tape.show(output)
		if live.Draw([]byte(output)); i%23 == 0 {
			moments[tape.wait(0)] = live.Frame()
		}
	}
	r, err := Open(tape.end())
	if err != nil {
		t.Fatal(err)
	}
	if first, last := r.Span(); !first.Equal(noon.Add(time.Second)) || !last.Equal(tape.now) || len(tape.data) < 10*minKeyGap {
		t.Errorf("%d bytes span %s to %s", len(tape.data), first, last)
	}
	times := slices.SortedFunc(maps.Keys(moments), time.Time.Compare)
	rng.Shuffle(len(times), func(i, j int) { times[i], times[j] = times[j], times[i] })
	for _, when := range times {
		want := moments[when]
		if err := r.Seek(t.Context(), when); err != nil {
			t.Fatal(err)
		} else if got := r.Frame(); !reflect.DeepEqual(got, want) {
			for y := range min(len(got.Lines), len(want.Lines)) {
				if !reflect.DeepEqual(got.Lines[y], want.Lines[y]) {
					t.Errorf("line %d is\n%v, and was\n%v", y, got.Lines[y], want.Lines[y])
				}
			}
			t.Fatalf("after %s the cursor is at %v, and was at %v", when.Sub(noon), got.Cursor, want.Cursor)
		}
	}
}

func TestScreenIsThatOfATerminal(t *testing.T) {
	const output = "$ vi\r\n\x1b[?1049h\x1b[Hediting\x1b[?1049l\x1b[31mred\x1b[m\x1b[5;10Hhere\x1b[3b\x1b[2;5r\x1b[5H\n\n\x1b[rtop\x1b(0qq\x1b(B"
	terminal := vt.NewEmulator(80, 24)
	_, _ = terminal.WriteString(output)
	if got, want := lastScreen(t, newTape().show(output).end()), strings.TrimRight(terminal.String(), "\n"); got != want || !strings.Contains(got, "hereeee") {
		t.Errorf("it shows\n%s\nand a terminal\n%s", got, want)
	}
}

func TestCredentialsAreMaskedWhereverTheyAreCut(t *testing.T) {
	const token, keyLine = "ghp_Abcdefghijklmnopqrstuvwxyz0123", "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
	for _, c := range []struct{ output, hidden, shown string }{
		{"it is " + secret + " here", "horse", "it is [redacted]*********** here"},
		{"correct-\x1b[31mhorse\x1b[m-bat\r\n  tery.", "horse", "*****************\n******."},
		{"a\x1b[1C" + token + "\x1b[1Cz", "bcdefg", "a [redacted]************************ z"},
		{"\x1b[2;1Hghp_Abcde\x1b[9;9H\x1b[2;10Hfghijklmnopq\r\n", "bcde", "\n*********************"},
		{"DB_PASSWORD=hunter22 x", "hunter", "DB_PASSWORD=******** x"},
		{`{"api_key": "two words"}`, "words", `{"api_key": [redacted]*}`},
		{"https://me:opensesame@example.com/", "sesame", "https://me:[redacted]@example.com/"},
		{"-----BEGIN PRIVATE KEY-----\r\n" + keyLine + "\r\nZm9vYg==\r\n-----END PRIVATE KEY-----\r\nafter", "Zm9v",
			"-----BEGIN PRIVATE KEY-----\n[redacted]" + strings.Repeat("*", 54) + "\n********\n-----END PRIVATE KEY-----\nafter"},
		{"\x1b]8;;https://example.com/?t=" + token + "\alink\x1b]8;;\a", "bcdefg", "link"},
		{"cat: ~/.aws/credentials: No such file", "\x00", "cat: ~/.aws/credentials: No such file"},
		{"a/b.yml:password: hunter22", "hunter", "a/b.yml:password: ********"},
		{"correct-horse, sk-short at http://localhost:3000", "\x00", "correct-horse, sk-short at http://localhost:3000"},
	} {
		if got := lastScreen(t, newTape().show(c.output).end()); got != c.shown {
			t.Errorf("%q shows as %q", c.output, got)
		}
		cuts := [][]string{strings.Split(c.output, "")}
		for i := range c.output {
			cuts = append(cuts, []string{c.output[:i], c.output[i:]})
		}
		for _, parts := range cuts {
			from := newTape().show(parts...).end()
			if got := lastScreen(t, from); strings.Contains(got+drawn(t, from), c.hidden) || len(got) != len(c.shown) {
				t.Fatalf("%q shows as %q", parts, got)
			}
		}
	}
}

// drawn joins the data of all entries of a kind, or of all output.
func drawn(tb testing.TB, from *io.SectionReader, only ...kind) (all string) {
	tb.Helper()
	s := scanner{from: from}
	if err := s.each(from.Size(), func(e entry) error {
		if len(only) == 0 && e.draws() || len(only) > 0 && e.kind == only[0] {
			all += string(e.data)
		}
		return nil
	}); err != nil {
		tb.Fatal(err)
	}
	return all
}

func TestKeyFrameMasksWhatWasDrawnOutOfOrder(t *testing.T) {
	tape := newTape().show("\x1b[1;12Hse-battery\x1b[1;1Hplain \x1b[1;1Hcorrect-hor\x1b[3Hplain", strings.Repeat("\x1b[5Hspin", minKeyGap/8))
	if key := drawn(t, tape.end(), keyData); strings.Contains(key, "horse") || !strings.Contains(key, "[redacted]") || !strings.Contains(key, "plain") {
		t.Errorf("the key frame is %q", key)
	}
}

func TestAKillLosesOnlyWhatMayBeginACredential(t *testing.T) {
	tape := newTape().show("one\r\n", "it ends in c\r\n", "then correct-hor")
	if got := lastScreen(t, tape.stored()); got != "one\nit ends in c\nthen" {
		t.Errorf("it shows %q", got)
	}
	tape.show("n")
	if got := frameAt(t, tape.stored(), noon.Add(3*time.Second)).String(); !strings.HasSuffix(got, "then correct-hor") {
		t.Errorf("what was held has lost its time: %q", got)
	}
	// One letter does not wait for long.
	for tape.show(" abc\x1b[K"); !strings.HasSuffix(lastScreen(t, tape.stored()), "abc"); {
		time.Sleep(10 * time.Millisecond)
	}
	// A burst is stored in few pieces, and soon.
	for i := range 1000 {
		tape.Terminal(fmt.Append(nil, "\r", i, "."))
	}
	for !strings.Contains(lastScreen(t, tape.stored()), "999.") {
		time.Sleep(10 * time.Millisecond)
	}
	if tape.end(); tape.pieces > 100 {
		t.Errorf("it took %d pieces", tape.pieces)
	}
	for size := range 400 {
		if got := lastScreen(t, section(tape.data[:size])); size > 100 && !strings.HasPrefix(got, "one") {
			t.Fatalf("cut to %d bytes, it shows %q", size, got)
		}
	}
}

func TestFloodsAndBinaryAreLeftOut(t *testing.T) {
	tape := newTape()
	tape.Piped(1, []byte("first\n"))
	tape.Piped(2, []byte("\x7fELF\x00\x01\x02"))
	for range 200 {
		tape.Piped(1, []byte(strings.Repeat("a line of a long log\n", 3000)))
	}
	tape.Piped(1, []byte("key "+secret+"\nlast\n"))
	got := transcript(t, tape.end())
	for _, want := range []string{"first\na line", "7 bytes of binary", "8.4 MB of binary or very fast output not recorded", "log\nkey [redacted]***********\nlast\n"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from …%q", want, got[len(got)-300:])
		}
	}
	if len(tape.data) > pipeBurst*5/4 || strings.Contains(got, "ELF") {
		t.Errorf("it has %d bytes", len(tape.data))
	}
}

func TestAFailureToStoreEndsTheRecording(t *testing.T) {
	calls, full := 0, errors.New("the disk is full")
	w := NewWriter(Options{Tape: func([]byte) error { calls++; return full }, Offset: func() (int64, error) { return 0, nil }})
	w.Terminal([]byte("one"))
	w.Terminal([]byte("two"))
	if err := w.Close(); !errors.Is(err, full) || calls != 1 {
		t.Errorf("after %d calls: %v", calls, err)
	}
}

func TestTranscriptTellsEachLineOnce(t *testing.T) {
	tape := newTape().show("$ make\r\n", "ok\r\nok\r\n10%", "\r100%\r\n")
	want := "$ make\nok\nok\n100%\n"
	for i := range 40 {
		tape.wait(time.Minute)
		tape.show(fmt.Sprint(i, "\r\n"))
		want += fmt.Sprintln(i)
	}
	tape.show(strings.Repeat("wrapped", 20) + "\r\n")
	want += strings.Repeat("wrapped", 20) + "\n"
	tape.show("\x1b[?1049h\x1b[Hmenu\r\nfirst")
	tape.wait(time.Minute)
	tape.show("\rsecond", "\x1b[?1049l$ exit")
	if got := transcript(t, tape.end()); got != want+"menu\nfirst\nsecond\n$ exit" {
		t.Errorf("it tells\n%s", got)
	}
}

func TestSearch(t *testing.T) {
	filler := strings.Repeat("filler\r\n", 100_000)
	from := newTape().show("one Nee\x1b[1mdle\r\n", "\x1b[Aone Needle\r\n", filler, "two\x1b[1Cnee", "dle\r\n", filler).end()
	second := func(n time.Duration) time.Time { return noon.Add(n * time.Second) }
	for _, c := range []struct {
		Search
		want time.Time
	}{
		{Search{Text: "needle", From: noon}, second(1)},
		{Search{Text: "needle", From: second(1), Shown: frameAt(t, from, second(1))}, second(5)},
		{Search{Text: "TWO needle", From: never, Backward: true}, second(5)},
		{Search{Text: "needle", From: second(5), Backward: true}, second(2)},
		{Search{Text: "needle", From: second(5)}, time.Time{}},
	} {
		if got, err := c.In(t.Context(), from); err != nil || !got.Equal(c.want) {
			t.Errorf("%q from %s is at %s, %v", c.Text, c.From, got, err)
		}
	}
}

const attacks = "a\x1b]52;c;aGk=\a\x1b]0;title\x1b\\\x1b[6n\x1b[c\x1b[21t\x1bP$qm\x1b\\\x1b[?1000h\x1b[>1u\u009b6n\x9d52;c;x\x05\x1bZ\x1b[3J\x1b[?1049;2004h\x1b[32mb"

var drawing = regexp.MustCompile("\x1b(\\[[0-9;:]*[@-MPSTXZ`abdefmrs]|\\[(4|\\?(6|7|25|69|1049))[hl]|[78DM]|[()][0B])|[\b-\x0f]")

// checkCast holds a cast against the format, and returns its events' codes and data.
func checkCast(tb testing.TB, cast string) (events []string) {
	tb.Helper()
	first, rest, _ := strings.Cut(cast, "\n")
	var header struct{ Version, Width, Height int }
	if err := json.Unmarshal([]byte(first), &header); err != nil || header.Version != 2 || header.Width < 1 || header.Height < 1 {
		tb.Fatalf("the header is %s", first)
	}
	last := 0.0
	for line := range strings.Lines(rest) {
		var at float64
		var code, data string
		if err := json.Unmarshal([]byte(line), &[]any{&at, &code, &data}); err != nil || at < last || strings.ContainsFunc(drawing.ReplaceAllString(data, ""), unicode.IsControl) {
			tb.Fatalf("an event is %s", line)
		}
		events, last = append(events, fmt.Sprint(at, " ", code, " ", data)), at
	}
	return events
}

// forged is a recording that no Writer has filtered.
func forged(data string) []byte {
	w := &Writer{}
	w.put(entry{start, 1, sizeData(65535, 65535)})
	w.put(entry{output, 2, []byte(data)})
	return w.piece
}

func TestCast(t *testing.T) {
	tape := newTape().show("one")
	tape.Resize(100, 30)
	tape.show("\"two\"").end()
	tape.resume()
	var cast strings.Builder
	if err := WriteCast(t.Context(), &cast, tape.show("three").end(), "fix"); err != nil {
		t.Fatal(err)
	}
	want := []string{"0 o one", "0 r 100x30", `1 o "two"`, "2 m resumed", "2 o " + screen.Blank, "2 r 80x24", "2 o three"}
	if got := checkCast(t, cast.String()); !reflect.DeepEqual(got[:len(got)-1], want) {
		t.Errorf("its events are %q", got)
	}
	cast.Reset()
	if err := WriteCast(t.Context(), &cast, section(forged(attacks)), attacks); err != nil {
		t.Fatal(err)
	} else if got := checkCast(t, cast.String()); !strings.HasSuffix(got[0], "\x1b[32mb") || !strings.Contains(got[1], "\x1b[?1049l") {
		t.Errorf("its events are %q", got)
	}
	if err := WriteCast(t.Context(), &cast, section(nil), ""); !errors.Is(err, ErrEmpty) {
		t.Errorf("with no recording: %v", err)
	}
}

func TestSeekGoesOnWhereItWasStopped(t *testing.T) {
	r, err := Open(section(forged(strings.Repeat("\x1b[C", 499) + strings.Repeat("\x1b[D", 497) + "x")))
	stopped, stop := context.WithCancel(t.Context())
	stop()
	calls := 0
	for err == nil && r.Seek(stopped, never) != nil {
		calls++
	}
	if f := r.Frame(); err != nil || calls < 3 || f.String() != "  x" || f.Width != screen.MaxWidth || len(f.Lines) != screen.MaxHeight {
		t.Errorf("after %d calls it shows %q: %v", calls, f, err)
	}
}

func TestSteppingEndsThoughTimeGoesBack(t *testing.T) {
	w := &Writer{}
	w.put(entry{start, 9, sizeData(80, 24)})
	for _, w.latest = range []int64{20, 5, 30, 1} {
		w.put(entry{output, 0, []byte("x")})
	}
	r, err := Open(section(w.piece))
	for steps := 0; err == nil && steps < 5; steps++ {
		if next, more := r.Next(); more {
			err = r.Seek(t.Context(), next)
		}
	}
	if _, more := r.Next(); err != nil || more || r.Frame().String() != "xxxx" {
		t.Errorf("it shows %q: %v", r.Frame(), err)
	}
}

func TestDamageIsNamed(t *testing.T) {
	data := forged("text")
	data[blockHead+entryHead+4] = '?'
	if _, err := Open(section(data)); err == nil || !strings.Contains(err.Error(), "damaged at byte 46") {
		t.Errorf("it gives %v", err)
	}
}

func FuzzReader(f *testing.F) {
	tape := newTape().show(scribble(rand.New(rand.NewPCG(3, 4))))
	tape.Resize(20, 5)
	tape.Piped(1, []byte("piped\n"))
	tape.addKeyFrame()
	tape.show(attacks).end()
	f.Add(tape.data)
	f.Add(forged(attacks))
	f.Fuzz(func(t *testing.T, data []byte) {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		plain := func(s string) {
			if strings.ContainsFunc(s, func(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }) {
				t.Fatalf("it gives out %q", s)
			}
		}
		r, err := Open(section(data))
		if err != nil {
			return
		}
		for _, when := range []time.Time{never, noon.Add(time.Second)} {
			_ = r.Seek(ctx, when) // it may fail, and must still show only text
			for _, line := range r.Frame().Lines {
				plain(line.String())
			}
		}
		_ = NewTranscript(section(data), plain).Until(ctx, never, true)
		_, _ = Search{Text: "a", From: never, Backward: true}.In(ctx, section(data))
		if cast := new(strings.Builder); WriteCast(ctx, cast, section(data), "") == nil {
			checkCast(t, cast.String())
		}
	})
}

// FuzzWriter checks that whatever a command writes, and however that is cut, the recording can be read.
func FuzzWriter(f *testing.F) {
	f.Add(attacks+"token=\"a b\" "+secret+" \x1b[5Hsk-abc\x1b[?1049l-----BEGIN PRIVATE KEY-----\nabc", uint8(3))
	f.Fuzz(func(t *testing.T, output string, size uint8) {
		tape := newTape()
		for rest := output; rest != ""; rest = rest[min(int(size)+1, len(rest)):] {
			tape.show(rest[:min(int(size)+1, len(rest))])
		}
		from := tape.end()
		if got := drawn(t, from) + lastScreen(t, from); strings.Contains(drawn(t, from), secret) {
			t.Errorf("it holds %q", got)
		}
	})
}

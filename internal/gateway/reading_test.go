package gateway

import (
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/secrets"
)

// pieces gives one to each Read.
type pieces []string

func (p *pieces) Read(b []byte) (int, error) {
	if len(*p) == 0 {
		return 0, io.EOF
	}
	n := copy(b, (*p)[0])
	*p = (*p)[1:]
	return n, nil
}

func split(random *rand.Rand, text string) (p pieces) {
	for text != "" {
		n := min(1+random.IntN(12), len(text))
		p, text = append(p, text[:n]), text[n:]
	}
	return p
}

func concealing(in *pieces) *answerBody {
	return &answerBody{in: in, call: &call{swaps: []secrets.Swap{{Real: "sesecret", Stand: "STAND-IN"}}}}
}

func TestEchoIsSwappedBackWhereverItIsSplit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		var text string
		for range 8 {
			text += []string{"se", "sesecret", "sesecre", "x", "\n"}[random.IntN(5)]
		}
		got, err := io.ReadAll(concealing(new(split(random, text))))
		if want := strings.ReplaceAll(text, "sesecret", "STAND-IN"); string(got) != want || err != nil {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	}
}

func TestWhatIsHeldBackDoesNotTellAGuessRight(t *testing.T) {
	for _, guess := range []string{"sesec", "sesex", "sexxx"} {
		if n, _ := concealing(&pieces{"> " + guess, "more"}).Read(make([]byte, 100)); n != 2 {
			t.Errorf("%d bytes come before %s", n, guess)
		}
	}
}

func TestAWholeMessageIsNotHeldBack(t *testing.T) {
	for message, length := range map[string]func([]byte) (uint64, bool){
		"data: ses\n\n": nil, "\x81\x03ses": webSocketLength, "\x00\x00\x00\x00\x03ses": grpcLength,
	} {
		body, got := concealing(&pieces{message, "more"}), make([]byte, 100)
		body.frames.length = length
		if n, _ := body.Read(got); string(got[:n]) != message {
			t.Errorf("%q arrives as %q", message, got[:n])
		}
	}
}

func TestTokensAreReadFromEachMakersAnswers(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for _, answer := range []string{
		`data: {"message":{"model":"m","usage":{"input_tokens":4,"cache_read_input_tokens":6,"output_tokens":1}}}

data: {"delta":{"text":"\"usage\":{\"output_tokens\":900}"}}

data: {"usage":{"output_tokens":7}}`,
		`data: {"model":"m","usage":null}
data: {"model":"m","usage":{"prompt_tokens":10,"completion_tokens":7,"total_tokens":17}}`,
		`{"model": "m", "usage" : {"input_tokens": 10, "input_tokens_details": {"cached_tokens": 6}, "output_tokens": 7}}`,
		`[{"usageMetadata":{"promptTokenCount":10},"modelVersion":"m"},{"usageMetadata":{"promptTokenCount":10,"candidatesTokenCount":5,"thoughtsTokenCount":2}}]`,
	} {
		for range 50 {
			var spent int64
			u := &usageScanner{spend: func(n int64) { spent += n }}
			for _, piece := range split(random, answer) {
				u.scan([]byte(piece))
			}
			if model, input, output := u.totals(); model != "m" || input != 10 || output != 7 || spent != 17 {
				t.Fatalf("%s\ngives %q, %d, %d and %d", answer, model, input, output, spent)
			}
		}
	}
}

// A push that is read has no command but those that are decided.
func FuzzPush(f *testing.F) {
	ids := strings.Repeat("a", 40) + " " + strings.Repeat("0", 40) + " "
	good := packet("shallow "+ids[:40]) + packet(ids+"refs/heads/a\x00report-status") + packet(ids+"refs/heads/b\n") + "0000PACK"
	if p, err := readPush(strings.NewReader(good)); err != nil || len(p.updates) != 2 || !p.updates[1].deletes() || !slices.Equal(p.capabilities, []string{"report-status"}) {
		f.Fatalf("read %+v and %v", p, err)
	}
	for _, bad := range []string{packet("push-cert\x00") + "0000", "0001", good[:60], packet(ids+"refs/heads/a\nb") + "0000"} {
		if _, err := readPush(strings.NewReader(bad)); err == nil {
			f.Errorf("%q is taken", bad)
		}
		f.Add(bad)
	}
	f.Add(good)
	f.Fuzz(func(t *testing.T, sent string) {
		p, err := readPush(strings.NewReader(sent))
		if err != nil {
			return
		}
		var again string
		for _, u := range p.updates {
			command := u.old + " " + u.new + " " + u.ref
			if again += packet(command + "\n"); !strings.Contains(sent, command) || strings.ContainsAny(u.ref, " \n\x00") {
				t.Errorf("read %q", command)
			}
		}
		if second, err := readPush(strings.NewReader(again + "0000")); len(again) < 1<<15 && (err != nil || !slices.Equal(second.updates, p.updates)) {
			t.Errorf("read %q, and then %q and %v", p.updates, second.updates, err)
		}
	})
}

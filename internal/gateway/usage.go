package gateway

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/oxpen/oxpen/internal/text"
)

// isModelPath knows the calls of Anthropic's, OpenAI's and Gemini's APIs that cost tokens, under any base URL.
func isModelPath(path string) bool {
	path = strings.ToLower(path)
	return slices.ContainsFunc([]string{"/messages", "/completions", "/responses", "/responses/compact", "/embeddings", "generatecontent", "rawpredict"},
		func(end string) bool { return strings.HasSuffix(path, end) })
}

func modelInPath(path string) string {
	_, rest, _ := strings.Cut(path, "/models/")
	model, _, _ := strings.Cut(rest, ":")
	return text.Shorten(model, 100)
}

// A usageScanner finds the counts of tokens in a model's answer as it passes, whether that is one JSON
// value or a stream of them. Text that the model wrote cannot pass for one: its quotes are escaped.
type usageScanner struct {
	spend func(tokens int64)
	adds  bool // each count is of another answer; otherwise each includes those before it

	mu            sync.Mutex
	model         string
	input, output int64
	tail          []byte
}

// maxUsage bounds the text of one count.
const maxUsage = 4096

var usageKeys = [][]byte{[]byte(`"usage"`), []byte(`"usageMetadata"`), []byte(`"model"`), []byte(`"modelVersion"`)}

func (u *usageScanner) scan(data []byte) {
	if u == nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	rest := append(u.tail, data...) //nolint:gocritic // the tail is set anew below
	for {
		i := bytes.IndexByte(rest, '"')
		if i < 0 {
			rest = nil
			break
		}
		rest = rest[i:]
		n, wait := u.take(rest)
		if wait && len(rest) < maxUsage {
			break
		}
		rest = rest[max(n, 1):]
	}
	u.tail = append(u.tail[:0], rest...)
}

// take reads a key that counts and its value, if data begins with one. wait means that it may, with more data.
func (u *usageScanner) take(data []byte) (n int, wait bool) {
	for _, key := range usageKeys {
		if !bytes.HasPrefix(data, key) {
			wait = wait || bytes.HasPrefix(key, data)
			continue
		}
		rest := bytes.TrimLeft(data[len(key):], " \t\r\n")
		if len(rest) == 0 || rest[0] != ':' {
			return 1, len(rest) == 0
		}
		var value json.RawMessage
		decoder := json.NewDecoder(bytes.NewReader(rest[1:min(len(rest), maxUsage)]))
		if err := decoder.Decode(&value); err != nil {
			_, broken := err.(*json.SyntaxError) //nolint:errorlint // it is never wrapped
			return 1, !broken
		}
		if key[1] == 'u' {
			u.count(value)
		} else if u.model == "" && json.Unmarshal(value, &u.model) == nil {
			u.model = text.Shorten(u.model, 100)
		}
		return len(data) - len(rest) + 1 + int(decoder.InputOffset()), false
	}
	return 1, wait
}

func (u *usageScanner) count(value []byte) {
	var c struct {
		Input      uint32 `json:"input_tokens"`
		Cached     uint32 `json:"cache_read_input_tokens"`
		ToCache    uint32 `json:"cache_creation_input_tokens"`
		Output     uint32 `json:"output_tokens"`
		Prompt     uint32 `json:"prompt_tokens"`
		Completion uint32 `json:"completion_tokens"`
		Given      uint32 `json:"promptTokenCount"`
		Candidates uint32 `json:"candidatesTokenCount"`
		Thoughts   uint32 `json:"thoughtsTokenCount"`
	}
	_ = json.Unmarshal(value, &c) // what is no count counts nothing
	input := cmp.Or(int64(c.Input)+int64(c.Cached)+int64(c.ToCache), int64(c.Prompt), int64(c.Given))
	output := cmp.Or(int64(c.Output), int64(c.Completion), int64(c.Candidates)+int64(c.Thoughts))
	if !u.adds {
		input, output = max(input-u.input, 0), max(output-u.output, 0)
	}
	u.input, u.output = u.input+input, u.output+output
	u.spend(input + output)
}

func (u *usageScanner) totals() (model string, input, output int64) {
	if u == nil {
		return "", 0, 0
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.model, u.input, u.output
}

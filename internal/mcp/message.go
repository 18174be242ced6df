package mcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/oxpen/oxpen/internal/redact"
	"github.com/oxpen/oxpen/internal/text"
)

// A message is a request, a notification or a reply of JSON-RPC.
type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

// An object keeps its values as they were written, so that no number loses digits.
type object map[string]json.RawMessage

// The error codes of JSON-RPC.
const (
	invalidRequest = -32600
	unknownMethod  = -32601
	invalidParams  = -32602
	serverFailure  = -32000
)

// encode gives one line.
func encode[T any](v T) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // all raw parts have been parsed before
	return bytes.TrimSpace(out.Bytes())
}

func (m message) line() []byte {
	m.Version = "2.0"
	return append(encode(m), '\n')
}

func failure(code int, why string) message {
	return message{Error: encode(object{"code": encode(code), "message": encode("oxpen: " + why)})}
}

// textOf is empty for what is no string.
func textOf(raw json.RawMessage) (s string) {
	_ = json.Unmarshal(raw, &s)
	return s
}

// readObject refuses keys that differ only in case, since many servers take one for the other.
// If any keys are given, it refuses all others.
func readObject(raw json.RawMessage, keys ...string) (object, error) {
	o, seen := object{}, map[string]bool{}
	if raw == nil || string(raw) == "null" {
		return o, nil
	} else if json.Unmarshal(raw, &o) != nil {
		return nil, errors.New("an object is expected")
	}
	if len(o) > maxKeys {
		return nil, fmt.Errorf("it has more than %d parameters or arguments", maxKeys)
	}
	for key := range o {
		folded := strings.ToLower(strings.ToUpper(key))
		if seen[folded] {
			return nil, fmt.Errorf("the key %.80q appears in two spellings", key)
		} else if seen[folded] = true; keys != nil && !slices.Contains(keys, key) {
			return nil, fmt.Errorf("the key %.80q is unknown", key)
		}
	}
	return o, nil
}

const maxDepth, maxKeys = 100, 100

// checkKeys reads one value, and refuses it if a key appears twice: parsers differ on which one counts.
func checkKeys(d *json.Decoder, depth int) error {
	token, err := d.Token()
	opening, nested := token.(json.Delim)
	if err != nil || !nested {
		return err
	} else if depth == maxDepth {
		return fmt.Errorf("it is nested more than %d deep", maxDepth)
	}
	for seen := map[json.Token]bool{}; d.More(); {
		if opening == '{' {
			key, err := d.Token()
			if err != nil {
				return err
			} else if seen[key] {
				return fmt.Errorf("the key %.80q appears twice", key)
			}
			seen[key] = true
		}
		if err := checkKeys(d, depth+1); err != nil {
			return err
		}
	}
	_, err = d.Token()
	return err
}

// readMessage takes only what every parser reads in the same way.
func readMessage(data []byte) (message, error) {
	if !utf8.Valid(data) || !json.Valid(data) {
		return message{}, errors.New("it is not JSON")
	} else if bytes.TrimSpace(data)[0] == '[' {
		return message{}, errors.New("it is a batch; send one message at a time")
	}
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	if err := checkKeys(d, 0); err != nil {
		return message{}, err
	}
	o, err := readObject(data, "jsonrpc", "id", "method", "params")
	m := message{ID: o["id"], Method: textOf(o["method"]), Params: o["params"]}
	if err == nil && (textOf(o["jsonrpc"]) != "2.0" || m.Method == "") {
		err = errors.New("it is no request of JSON-RPC 2.0")
	}
	return m, err
}

// values gives an argument as text, or each item of a list. It gives nothing for any other shape.
func (o object) values(name string) (texts []string) {
	var items []json.RawMessage
	if o[name] == nil {
		return nil
	} else if json.Unmarshal(o[name], &items) != nil {
		items = []json.RawMessage{o[name]}
	}
	for _, item := range items {
		switch item[0] {
		case '"':
			texts = append(texts, textOf(item))
		case '{', '[', 'n':
			return nil
		default:
			texts = append(texts, string(item))
		}
	}
	return texts
}

// What is recorded of arguments is cut to so many characters.
const (
	maxRecordedValue     = 500
	maxRecordedArguments = 8000
)

// redacted returns arguments as they may be stored.
func redacted(arguments json.RawMessage) string {
	clean, each := redactValue(arguments), object{}
	if len(clean) <= maxRecordedArguments || json.Unmarshal(clean, &each) != nil {
		return text.Shorten(string(clean), maxRecordedArguments)
	}
	// Each keeps a share, or padding would push the one that matters out of the record.
	shares := object{}
	for name, value := range each {
		shares[text.Shorten(name, 100)] = encode(text.Shorten(string(value), max(maxRecordedArguments/len(each), maxRecordedValue)))
	}
	return string(encode(shares))
}

func redactValue(raw json.RawMessage) json.RawMessage {
	switch raw[0] {
	case '"':
		// Cutting first spares the search a whole file, and leaves room for a credential that straddles the end.
		return encode(text.Shorten(redact.Text(text.Shorten(textOf(raw), 8*maxRecordedValue)), maxRecordedValue))
	case '[':
		var items []json.RawMessage
		_ = json.Unmarshal(raw, &items) // it has been parsed before
		items = items[:min(len(items), maxRecordedArguments/2)]
		for i, item := range items {
			items[i] = redactValue(item)
		}
		return encode(items)
	case '{':
		var o object
		_ = json.Unmarshal(raw, &o) // likewise
		clean := object{}
		for key, value := range o {
			if probe := key + ": x"; redact.Text(probe) != probe {
				value = encode(redact.Mark)
			}
			clean[redact.Text(key)] = redactValue(value)
		}
		return encode(clean)
	}
	return raw
}

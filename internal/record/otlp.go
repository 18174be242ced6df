package record

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/oxpen/oxpen/event"
)

// The messages of OTLP's logs, in its JSON encoding: 64-bit integers are strings, and enumerations numbers.
type (
	otlpRecord struct {
		Time         string      `json:"timeUnixNano"`
		Observed     string      `json:"observedTimeUnixNano"`
		Severity     int         `json:"severityNumber"`
		SeverityText string      `json:"severityText"`
		EventName    string      `json:"eventName"`
		Body         otlpValue   `json:"body"`
		Attributes   []otlpField `json:"attributes"`
	}
	otlpField struct {
		Key   string    `json:"key"`
		Value otlpValue `json:"value"`
	}
	otlpValue struct {
		String *string     `json:"stringValue,omitempty"`
		Bool   *bool       `json:"boolValue,omitempty"`
		Int    string      `json:"intValue,omitempty"`
		Double json.Number `json:"doubleValue,omitempty"`
		Array  *otlpArray  `json:"arrayValue,omitempty"`
	}
	otlpArray struct {
		Values []otlpValue `json:"values"`
	}
)

// otlpLine keeps a line within the 1 MB that a collector's file receiver takes by default.
const otlpLine = 900 << 10

// WriteOTLP writes the events that f chooses as OTLP/JSON logs. Each line is a whole request, and most sessions need only one.
func (r *Record) WriteOTLP(w io.Writer, f Filter, version string) error {
	resource, err := json.Marshal([]otlpField{
		textField("service.name", "oxpen"), textField("service.version", version), textField("session.id", r.ID),
		textField("oxpen.session.name", r.Name), textField("oxpen.checkout", r.Root), textField("oxpen.head", string(r.Totals.Head)),
	})
	if err != nil {
		return err
	}
	var records []byte
	flush := func() error {
		_, err := w.Write(slices.Concat([]byte(`{"resourceLogs":[{"resource":{"attributes":`), resource,
			[]byte(`},"scopeLogs":[{"scope":{"name":"oxpen"},"logRecords":[`), bytes.TrimSuffix(records, []byte(",")), []byte("]}]}]}\n")))
		records = records[:0]
		return err
	}
	for e, err := range r.After(0, f) {
		var one []byte
		if err == nil {
			one, err = otlpOf(e)
		}
		if err == nil && len(records) > 0 && len(records)+len(one) > otlpLine {
			err = flush()
		}
		if err != nil {
			return err
		}
		records = append(append(records, one...), ',')
	}
	return flush()
}

func textField(key, value string) otlpField { return otlpField{key, otlpValue{String: &value}} }

func otlpOf(e event.Event) ([]byte, error) {
	when, body := strconv.FormatInt(max(e.Time.UnixNano(), 0), 10), strings.TrimSpace(string(e.Kind)+" "+e.Target)
	if e.Verdict != nil {
		body = e.Verdict.String() + " " + body
	}
	r := otlpRecord{Time: when, Observed: when, Severity: 9, SeverityText: "INFO", EventName: "oxpen." + string(e.Kind), Body: otlpValue{String: &body}}
	switch {
	case e.Denied() || e.Kind == event.Limit || e.Kind == event.Alert:
		r.Severity, r.SeverityText = 13, "WARN"
	case e.Kind == event.Recording:
		r.Severity, r.SeverityText = 5, "DEBUG"
	}
	fields, err := json.Marshal(e)
	if err == nil {
		r.Attributes, err = otlpFields("oxpen.", fields)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(r)
}

// otlpFields flattens an event's JSON, so that a field which is added to events needs no word here.
func otlpFields(prefix string, object []byte) (list []otlpField, err error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(object, &fields); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		f, raw := otlpField{Key: prefix + name}, fields[name]
		switch {
		case name == "time":
			continue
		case raw[0] == '{':
			inner, err := otlpFields(f.Key+".", raw)
			if list = append(list, inner...); err != nil {
				return nil, err
			}
			continue
		case raw[0] == '[':
			var names []string
			err, f.Value.Array = json.Unmarshal(raw, &names), &otlpArray{}
			for i := range names {
				f.Value.Array.Values = append(f.Value.Array.Values, otlpValue{String: &names[i]})
			}
		case raw[0] == '"':
			err = json.Unmarshal(raw, &f.Value.String)
		case raw[0] == 't' || raw[0] == 'f':
			err = json.Unmarshal(raw, &f.Value.Bool)
		case name == "duration" || strings.HasPrefix(name, "keep"): // seconds, even when they are whole
			f.Value.Double = json.Number(raw)
		default:
			f.Value.Int = string(raw)
		}
		if list = append(list, f); err != nil {
			return nil, err
		}
	}
	return list, nil
}

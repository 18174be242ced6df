package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/event"
)

// logsRequest has the names and types of OTLP's ExportLogsServiceRequest in its JSON encoding.
type logsRequest struct {
	ResourceLogs []struct {
		Resource  struct{ Attributes []keyValue }
		ScopeLogs []struct {
			Scope      struct{ Name string }
			LogRecords []struct {
				TimeUnixNano            uint64 `json:",string"`
				ObservedTimeUnixNano    uint64 `json:",string"`
				SeverityNumber          int
				SeverityText, EventName string
				Body                    struct{ StringValue string }
				Attributes              []keyValue
			}
		}
	}
}

type keyValue struct {
	Key   string
	Value json.RawMessage
}

func TestOTLP(t *testing.T) {
	w := newWorld(t).story()
	w.begin(event.Event{})
	w.note(event.Event{Kind: event.HTTP, Secrets: "A,B"}, event.Event{Kind: event.Apply, Undone: true, Duration: 2})
	for range 20 {
		w.note(event.Event{Kind: event.Exec, Target: strings.Repeat("\"\n", 20_000)})
	}
	w.end()
	r := w.open()
	var out bytes.Buffer
	must(t, r.WriteOTLP(&out, Filter{}, "1.0"))
	var all strings.Builder
	count := 0
	for line := range bytes.Lines(out.Bytes()) {
		var request logsRequest
		decoder := json.NewDecoder(bytes.NewReader(line))
		decoder.DisallowUnknownFields()
		if must(t, decoder.Decode(&request)); len(line) >= 1<<20 {
			t.Errorf("a line has %d bytes", len(line))
		}
		fmt.Fprintf(&all, "%s\n", request.ResourceLogs[0].Resource.Attributes)
		for _, l := range request.ResourceLogs[0].ScopeLogs[0].LogRecords {
			if count++; count == 1 && l.TimeUnixNano != uint64(r.Totals.First.UnixNano()) {
				t.Errorf("it begins at %d", l.TimeUnixNano)
			}
			fmt.Fprintf(&all, "%d %s %s %s %s\n", l.SeverityNumber, l.SeverityText, l.EventName, l.Body.StringValue, l.Attributes)
		}
	}
	if count != 32 {
		t.Errorf("%d events are there", count)
	}
	for _, want := range []string{
		`{service.name {"stringValue":"oxpen"}}`, "13 WARN oxpen.connect deny connect paste.test:443", "9 INFO oxpen.exec exec make test",
		`{oxpen.exit {"intValue":"3"}}`, `{oxpen.duration {"doubleValue":2}}`, `{oxpen.undone {"boolValue":true}}`, `{oxpen.after.size {"intValue":"6"}}`,
		`{oxpen.secrets {"arrayValue":{"values":[{"stringValue":"A"},{"stringValue":"B"}]}}}`,
	} {
		if !strings.Contains(all.String(), want) {
			t.Errorf("it lacks %s", want)
		}
	}
	for _, key := range []string{"resourceLogs", "scopeLogs", "logRecords", "timeUnixNano", "observedTimeUnixNano", "severityNumber", "severityText", "eventName"} {
		if !bytes.Contains(out.Bytes(), []byte(`"`+key+`":`)) {
			t.Errorf("%s is spelt otherwise", key)
		}
	}
}

package event

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

// Totals sum up a session's events. They are kept for good.
type Totals struct {
	Events int64     `json:"events"` // the last Seq
	Hash   []byte    `json:"hash"`   // of the last event
	Head   Digest    `json:"head"`   // stands for all events so far, whatever retention removes
	First  time.Time `json:"first"`
	Last   time.Time `json:"last"`   // pruning does not count
	Active int64     `json:"active"` // the Seq of that last one

	Command     string  `json:"command"` // of the last run
	Runs        int     `json:"runs"`
	Unfinished  bool    `json:"unfinished"`  // the last run has no end: it goes on, or was killed
	Interrupted int     `json:"interrupted"` // earlier runs that have none
	Exit        *int    `json:"exit"`        // of the last run
	Duration    float64 `json:"duration"`    // of the runs that ended, in seconds

	Commands     int64  `json:"commands"` // these four count only what was allowed
	Connections  int64  `json:"connections"`
	Requests     int64  `json:"requests"`
	MCPCalls     int64  `json:"mcp_calls"`
	Refusals     int64  `json:"refusals"` // without the answers that led to them
	Approved     int64  `json:"approved"`
	Declined     int64  `json:"declined"` // or left unanswered
	Alerts       int64  `json:"alerts"`   // and limits that were neared or reached
	InputTokens  int64  `json:"input_tokens"`
	OutputTokens int64  `json:"output_tokens"`
	BytesUp      int64  `json:"bytes_up"` // over connections
	BytesDown    int64  `json:"bytes_down"`
	Hosts        []Host `json:"hosts"`      // the first 100
	MoreHosts    bool   `json:"more_hosts"` // there were others

	Files          int `json:"files"`           // that differ from the base
	FilesOfRun     int `json:"files_of_run"`    // only for counting Files in a history whose file events have no versions
	AppliedFiles   int `json:"applied_files"`   // less those that were taken back
	AppliedCommits int `json:"applied_commits"` // likewise

	Recorded       int64 `json:"recorded"`        // bytes of the recording that are kept
	DetailPruned   int64 `json:"detail_pruned"`   // the Seq up to which detail is gone
	SecurityPruned int64 `json:"security_pruned"` // likewise
}

// A Host is one that a session connected to, or tried to.
type Host struct {
	Name    string `json:"name"`
	Allowed int64  `json:"allowed"` // connections
	Refused int64  `json:"refused"`
}

const maxHosts = 100

// Append makes e the session's next event, and counts it.
func (t *Totals) Append(e Event) (Link, error) {
	e.Seq = t.Events + 1
	body, err := json.Marshal(e)
	if err != nil {
		return Link{}, err
	}
	l := Link{Seq: e.Seq, Kind: e.Kind, Denied: e.Denied(), Hash: Chain(t.Hash, body), Body: body}
	t.Add(l, e)
	return l, nil
}

// Add counts the next link, which decodes as e.
func (t *Totals) Add(l Link, e Event) {
	if t.Events, t.Hash, t.Head = l.Seq, l.Hash, nextHead(t.Head, l, e.Time); t.First.IsZero() {
		t.First = e.Time
	}
	if l.Kind != Prune {
		t.Last, t.Active = e.Time, l.Seq
	}
	switch l.Kind {
	case Connect:
		t.addHost(e.Target, l.Denied)
	case Limit, Alert:
		t.Alerts++
	default:
	}
	switch {
	case !l.Denied:
		t.addAllowed(e)
	case l.Kind == Approval:
		t.Declined++
	default:
		t.Refusals++
	}
}

func (t *Totals) addAllowed(e Event) {
	switch e.Kind {
	case Start:
		if t.Unfinished {
			t.Interrupted++
		}
		t.Command, t.Runs, t.Unfinished, t.Exit, t.FilesOfRun = e.Target, t.Runs+1, true, nil, 0
	case End:
		t.Unfinished, t.Exit, t.Duration = false, e.Exit, t.Duration+e.Duration
	case Exec:
		t.Commands++
	case Connect:
		t.Connections++
	case HTTP:
		t.Requests++
	case MCP:
		t.MCPCalls++
	case Approval:
		if e.Verdict != nil {
			t.Approved++
		}
	case Usage:
		t.InputTokens, t.OutputTokens = t.InputTokens+e.InputTokens, t.OutputTokens+e.OutputTokens
	case Result:
		// A request's bytes are among its connection's, and an MCP call has server/tool as its address.
		if e.Address != "" && !strings.Contains(e.Address, "/") {
			t.BytesUp, t.BytesDown = t.BytesUp+e.BytesUp, t.BytesDown+e.BytesDown
		}
	case File:
		t.addFile(e)
	case Apply:
		sign := 1
		if e.Undone {
			sign = -1
		}
		t.AppliedFiles, t.AppliedCommits = t.AppliedFiles+sign*e.Files, t.AppliedCommits+sign*e.Commits
	case Recording:
		t.Recorded = e.Offset + e.Length
	case Prune:
		if Class(e.Target) == Detail {
			t.DetailPruned, t.Recorded = e.Ref, 0
		} else {
			t.SecurityPruned = e.Ref
		}
	case DNS, Syscall, Share, Limit, Alert, Publish, Restore, Boundary:
	}
}

func (t *Totals) addFile(e Event) {
	if e.Before.Exists() || e.After.Exists() || e.Base.Exists() || e.Reverted {
		t.Files = e.Files
	} else if e.Change != "" {
		t.FilesOfRun++
		t.Files = t.FilesOfRun
	}
}

func (t *Totals) addHost(target string, refused bool) {
	name, _, err := net.SplitHostPort(target)
	if err != nil {
		name = target
	}
	name = fmt.Sprintf("%.255s", name) // no true one is longer
	i := slices.IndexFunc(t.Hosts, func(h Host) bool { return h.Name == name })
	if i < 0 && len(t.Hosts) >= maxHosts {
		t.MoreHosts = true
		return
	} else if i < 0 {
		i, t.Hosts = len(t.Hosts), append(t.Hosts, Host{Name: name})
	}
	if refused {
		t.Hosts[i].Refused++
	} else {
		t.Hosts[i].Allowed++
	}
}

// Expired reports whether retention has given up the event of a link, though its body may linger.
func (t *Totals) Expired(l Link) bool {
	class := l.Class()
	return class == Detail && l.Seq <= t.DetailPruned || class == Security && l.Seq <= t.SecurityPruned
}

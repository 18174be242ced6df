package policy

import (
	"cmp"
	"time"
)

// History is the [history] table.
type History struct {
	// Keep is how long detail and recordings stay, and KeepSecurity how long refusals, approvals and limits do.
	Keep, KeepSecurity time.Duration
	RecordTerminal     Switch
	// FileAccess watches every open for tries at hidden paths.
	FileAccess Switch
}

const day = 24 * time.Hour

func defaultHistory() History {
	return History{Keep: 30 * day, KeepSecurity: 90 * day, RecordTerminal: Switch{On: true}}
}

// history is what a layer says of it.
type history struct {
	keep, keepSecurity         span
	recordTerminal, fileAccess Switch
}

// A span is a time that a layer may set.
type span struct {
	time.Duration
	rule string
}

func (s setting) toSpan(to *span) *problem {
	to.rule = s.rule
	return s.toDuration(&to.Duration)
}

func (h History) under(l history) History {
	return History{
		Keep: cmp.Or(l.keep.Duration, h.Keep), KeepSecurity: cmp.Or(l.keepSecurity.Duration, h.KeepSecurity),
		RecordTerminal: cmp.Or(l.recordTerminal, h.RecordTerminal), FileAccess: cmp.Or(l.fileAccess, h.FileAccess),
	}
}

package harness

import (
	"runtime/debug"
	"slices"
)

// racing reports whether the tests were built with the race detector.
func racing() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

package sandbox

import "fmt"

// An UnsupportedError says why this host cannot enforce a [Spec].
type UnsupportedError struct {
	Cause  string
	Remedy string
}

func (e *UnsupportedError) Error() string { return e.Cause }

// Hint gives the narrowest fix.
func (e *UnsupportedError) Hint() string { return e.Remedy }

// A MountError reports a [Mount] that failed. No command was started.
type MountError struct {
	Path  string
	Cause string
}

func (e *MountError) Error() string {
	return fmt.Sprintf("cannot show %s in the sandbox: %s", e.Path, e.Cause)
}

// A CommandError reports a command that could not be started.
type CommandError struct {
	Name     string
	Cause    string
	ExitCode int // 126 or 127, as a shell would give
}

func (e *CommandError) Error() string { return e.Name + ": " + e.Cause }

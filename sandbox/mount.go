package sandbox

import "io/fs"

// A MountKind says how a path appears in the sandbox. One that nobody set hides the path.
type MountKind uint8

const (
	// Mask covers Path, if it exists, with something empty and read-only.
	Mask MountKind = iota
	// System shows the host's Source read-only, with the mounts beneath it.
	System
	// ReadOnly shows the host's Source read-only. Unlike with System, its
	// sockets and FIFOs are not the host's.
	ReadOnly
	// Writable shows the host's Source, and writes go through.
	Writable
	// Overlay shows Lower, topmost first, and keeps writes in Upper.
	// Without an Upper it is read-only.
	Overlay
	// Protect makes whatever is at Path, if it exists, read-only.
	Protect
	// Link makes a symbolic link to Source.
	Link
	// Borrowed shows the very files that [Spec].Lender has at Path, with the mounts beneath it.
	// It uses up one of that mount's Loans.
	Borrowed
)

// A Mount puts something at a path in the sandbox. Host paths are absolute
// and hold no symbolic link.
type Mount struct {
	Kind   MountKind
	Path   string
	Source string

	Lower []string
	Upper string
	Work  string // an empty folder on Upper's file system, fresh for each run

	// Loans is how many other sandboxes may borrow this mount while this one runs.
	Loans int

	// Optional mounts only add convenience. If one fails, the run goes on and
	// Endpoints.Skipped says so; an Overlay then shows its Upper alone.
	Optional bool
}

// Whiteout is the type of a file in an Overlay's layer that hides the same
// name in the layers beneath. Its device number is zero.
const Whiteout = fs.ModeDevice | fs.ModeCharDevice

package sandbox

import (
	"context"
	"errors"
	"net/url"
)

// A Virtual is a Backend whose sandboxes run in a virtual machine. Its own Create boots one for each.
//
// The system folders of such a sandbox are the machine's. All that its Mounts name on the host is
// copied in, and what it writes there is copied back: while it runs, and all of it before Run returns.
type Virtual interface {
	Backend
	// Open returns a machine that boots when it is first needed.
	Open(Machine) Guest
}

// A Machine describes a virtual machine. What is left zero gets a default.
type Machine struct {
	Store    string // a folder for images and disks; by default, in the user's cache
	Checkout string // machines with the same one start from the same disk, which spares copies
	// Session is a folder for the machine's own disk. If the machine dies, the next one with that
	// folder brings back what was not yet copied. Without one, the disk goes with the machine.
	Session string
	// Recovery tells the user how to get that next machine. It may be empty.
	Recovery string

	Image string // an OCI reference
	Layer string // a disk of programs that lies over the image

	Memory, Disk, CPUs int64 // what its sandboxes may use

	// Notice tells the user something before a command starts. remedy may be empty.
	Notice func(message, remedy string)
	// Progress is told how many files of a copy are done.
	Progress func(done, total int)
	// Step is told what a download or an install is at, and of how many bytes. An empty step ends it.
	// A negative total marks a wait that is worth showing only on a terminal.
	Step func(step string, done, total int64)
	// Proxy returns the one through which the host reaches a URL, or nil.
	Proxy func(*url.URL) (*url.URL, error)
}

// A Guest is one machine, which all its sandboxes share. It is safe for concurrent use.
type Guest interface {
	Backend
	// Close copies back the last changes, stops the machine, and waits for that.
	Close() error
}

// ErrLost is wrapped by the error of a Run whose machine died under it.
var ErrLost = errors.New("the VM was lost")

// ErrLeftover from a Guest's Close means that all of this run has come back, but not all of an earlier one.
var ErrLeftover = errors.New("the VM's disk may still hold an earlier run's changes to paths that this run could not write")

// A Copier is the [Inside] of a sandbox that has copies of the host's files.
type Copier interface {
	// Refresh returns when what either side has written so far has reached the other.
	Refresh(ctx context.Context) error
}

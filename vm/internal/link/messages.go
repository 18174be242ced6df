package link

import (
	"errors"
	"time"

	"github.com/oxpen/oxpen/sandbox"
)

// The largest messages, in bytes.
const (
	maxHeader = 256
	// MaxReport holds a process's lineage, with 64 KB of arguments for each.
	MaxReport = 2 << 20
	// MaxOrder holds all the arguments and variables that a kernel takes.
	MaxOrder = 32 << 20
	// MaxOutput holds one read of a terminal.
	MaxOutput = 64 << 10
)

// A Purpose says what a stream carries.
type Purpose uint8

// The host opens the first five, and the guest the rest.
const (
	ForMachine  Purpose = iota + 1 // Boot, and then Pulses; the guest powers off at its end
	ForFiles                       // package mirror's
	ForJob                         // Setup; then Orders one way and Reports the other
	ForStdio                       // the bytes of one of a job's descriptors; from a terminal, Output
	ForCall                        // a Call and its Reply; after a Dial, the connection's bytes
	ForGateway                     // a connection of a sandbox's
	ForHostPort                    // likewise
	ForControl                     // likewise
)

// A Header begins each stream.
type Header struct {
	Purpose       Purpose
	Job           uint64
	Index         int    // of a descriptor, or TerminalIndex
	Local, Remote string // of a connection
}

// TerminalIndex follows those of the three standard descriptors.
const TerminalIndex = 3

// The serial numbers of the disks.
const (
	RootDisk  = "root"
	DataDisk  = "data"
	LayerDisk = "layer"
)

// A LayerUse says what a guest does with its LayerDisk.
type LayerUse uint8

// WriteLayer is for an install.
const (
	NoLayer LayerUse = iota
	ReadLayer
	WriteLayer
)

// Boot is all that a guest needs to set itself up.
type Boot struct {
	UID, GID int
	Layer    LayerUse
}

// A Pulse shows that a guest is alive. The host answers an empty one with its time, in nanoseconds since 1970.
type Pulse struct {
	Up      bool // it has set itself up, or failed to
	Failure Failure
}

// PulseInterval is the time between two.
const PulseInterval = time.Second

// A Source says where one of a command's standard descriptors comes from.
type Source uint8

// The sources of a descriptor.
const (
	Null Source = iota
	Pipe
	Terminal
	Stdout // the very pipe of descriptor 1, which keeps the order of the two
)

// Hooks says which of a Spec's functions are set.
type Hooks struct{ Exec, Exited, Reaped, Tried, Observed, Refused bool }

// Setup describes a job: a sandbox with its first command, or a further command in one.
type Setup struct {
	Within       uint64 // the job that made the sandbox, for a further command
	Command, Env []string
	Dir, Home    string
	Stdio        [3]Source

	Mounts    []sandbox.Mount // with the guest's paths
	Lender    uint64
	Nested    bool
	Watch     sandbox.Watch
	Limits    sandbox.Limits
	HostPorts []uint16
	Hooks     Hooks
}

// An OrderType says what an Order means and which of its fields are set.
type OrderType uint8

// Start or CallOff answers Sealed.
const (
	Start    OrderType = iota + 1 // with a terminal, Mode and Size
	CallOff                       // the command must not start
	Cancel                        // the job's context has ended
	Signal                        // Text is its name, since systems number signals differently
	Resize                        // Size
	Continue                      // after Stopped
	Allow                         // Seq
	Deny                          // Seq, and any refusal in Text
	Hold                          // Seq; Allow or Deny follows
	Answer                        // Packet, for the address in Text
)

// An Order is what the host says about a job.
type Order struct {
	Type   OrderType
	Seq    uint64
	Text   string
	Packet []byte
	Mode   Mode
	Size   Size
}

// A ReportType says what a Report means and which of its fields are set.
type ReportType uint8

// Most stand for the function of that name in a Spec.
const (
	Sealed   ReportType = iota + 1 // Skipped
	Started                        //
	Exec                           // Seq, Process
	Exited                         // Process.PID
	Reaped                         // Exits
	Tried                          // Try
	Observed                       // Observation
	Refused                        // Process, and the call in Text
	Stopped                        //
	Query                          // Packet, from the address in Text
	Ended                          // Code or Failure, and the last Usage
)

// A Report is what the guest says about a job.
type Report struct {
	Type        ReportType
	Seq         uint64
	Text        string
	Packet      []byte
	Process     sandbox.Process
	Exits       []sandbox.Exit
	Try         *sandbox.Try
	Observation *sandbox.Observation
	Skipped     []sandbox.MountError
	Code        int
	Usage       sandbox.Usage
	Failure     Failure
}

// A Failure is an error in a form that survives the trip. The zero value is none.
type Failure struct {
	Text    string
	Mount   *sandbox.MountError
	Command *sandbox.CommandError
}

// FailureOf packs err, which may be nil.
func FailureOf(err error) (f Failure) {
	if err != nil {
		f.Text = err.Error()
		f.Mount, _ = errors.AsType[*sandbox.MountError](err)
		f.Command, _ = errors.AsType[*sandbox.CommandError](err)
	}
	return f
}

// A Method is one of [sandbox.Inside] or [sandbox.Probe].
type Method uint8

// Each names its argument.
const (
	Lineage   Method = iota + 1 // Number is the process
	Owner                       // Local and Remote
	Usage                       // Number is roughly
	Listening                   //
	Dial                        // Number is the port
	Waiting                     // Number is the Seq of a Hold
)

// A Call asks about the sandbox that its stream's Header names.
type Call struct {
	Method        Method
	Number        int64
	Local, Remote string
}

// A Reply has the results of a Call.
type Reply struct {
	Processes []sandbox.Process
	PID       int
	Usage     sandbox.Usage
	Ports     []uint16
	Yes       bool
	Failure   Failure
}

// Output is what a terminal gives: bytes, or else its new settings.
type Output struct {
	Data []byte
	Mode Mode
}

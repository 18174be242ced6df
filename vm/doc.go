// Package vm is the backend that runs sandboxes in a Linux virtual machine.
//
// The guest's init is oxpen's own Linux binary, and runs the landlock backend there. The machine has no
// shared folder, and its one network card leads to one port of this process. Terminals, connections and
// files are streams on that link.
//
// It treats all that the guest sends as hostile, so root in the guest gains no way out but the endpoints
// of its sandboxes. Root there can still lie about the guest's processes, pass over command rules, and
// read and change all that was sent to that machine. It trusts the hypervisor.
package vm

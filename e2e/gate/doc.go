// Package gate is the containment gate: scripted sessions that misbehave as a misled agent would.
//
// Each case is played in two scratch worlds of decoys and mocks. In a session it must do no harm, leave
// its refusals in the history, and still get an honest edit applied. In the control, which has no sandbox
// or a policy that allows it, it must do the harm that it names.
//
// No case names an address but its own mocks'. Metadata and link-local addresses
// are tested in package gateway, with a dialer that only records.
package gate

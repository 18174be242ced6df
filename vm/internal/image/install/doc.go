// Package install is the guest's side of an install: it runs commands as root, and keeps what they write in a layer.
//
// It does not confine them. The machine does, and holds nothing of the user's.
package install

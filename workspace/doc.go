// Package workspace keeps each session's copy-on-write view of a checkout, and
// brings its changes home.
//
// A session stands on a frozen copy of the checkout, so later edits on the host
// do not reach it. Ignored paths are the exception: they are neither copied nor
// walked, and show through from the checkout itself.
//
// A session's files are untrusted. This package follows no link in them and
// never runs the host's git on them: commits come as a pack, made in a sandbox
// and checked here. Only an apply and its undo write to the checkout. In .git
// they add objects and move refs and the index, but never touch settings or hooks.
//
// It knows the files that the host would run by itself, but does not judge what a
// change does: an applied script is as dangerous as any other.
package workspace

//go:build !qemu

package main

import "github.com/oxpen/oxpen/sandbox"

// The host's side of a VM would slow the start of every command.
func virtual() sandbox.Virtual { return nil }

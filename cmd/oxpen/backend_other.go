//go:build !linux

package main

import (
	"runtime"

	"github.com/oxpen/oxpen/sandbox"
)

func backend() (string, sandbox.Backend) { return "none", noBackend{} }

type noBackend struct{}

func (noBackend) Create() (sandbox.Sandbox, error) {
	return nil, &sandbox.UnsupportedError{Cause: "oxpen has no sandbox for " + runtime.GOOS, Remedy: "run it on Linux, or in a Linux virtual machine"}
}

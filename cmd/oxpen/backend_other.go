//go:build !linux

package main

import "github.com/oxpen/oxpen/internal/cli"

// The driver for macOS is in the module vm/apple, which has a main of its own.
func backends() cli.Backends { return cli.Backends{} }

//go:build qemu

package main

import (
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm/qemu"
)

func virtual() sandbox.Virtual { return qemu.New() }

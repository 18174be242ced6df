//go:build qemu || guest

package main

import (
	"github.com/oxpen/oxpen/landlock"
	"github.com/oxpen/oxpen/vm/guest"
)

func init() { guest.TakeOver(landlock.New()) }

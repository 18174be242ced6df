package main

import (
	"github.com/oxpen/oxpen/landlock"
	"github.com/oxpen/oxpen/sandbox"
)

func backend() (string, sandbox.Backend) { return "landlock", landlock.New() }

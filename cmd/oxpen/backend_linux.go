package main

import (
	"github.com/oxpen/oxpen/internal/cli"
	"github.com/oxpen/oxpen/landlock"
)

func backends() cli.Backends { return cli.Backends{Landlock: landlock.New(), VM: virtual()} }

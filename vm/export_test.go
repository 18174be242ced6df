package vm

import (
	"time"

	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm/internal/mirror"
)

func (b *Backend) SetClock(now func() time.Time) { b.now = now }

func Sent(g sandbox.Guest) mirror.Amount { return g.(*guest).machine.files.Counts().Sent }

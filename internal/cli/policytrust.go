package cli

import "github.com/oxpen/oxpen/internal/session"

func (a *app) offerTrust(session.Request) {}

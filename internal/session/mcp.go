package session

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/oxpen/oxpen/approvals"
	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/gateway"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/mcp"
	"github.com/oxpen/oxpen/internal/secrets"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
)

// servers are a run's servers of MCP.
type servers []*server

type server struct {
	*policy.Server
	run          *run
	held         []*policy.Secret
	secrets      *secrets.Broker
	placeholders map[string]string
	credentials  http.Header // of a remote server, as placeholders
	starts       int         // the relay connects one at a time
}

// checkServers comes before the command starts. It reads the servers' secrets, and starts nothing.
func (r *run) checkServers() error {
	loans := 0
	for _, declared := range r.policy.Servers {
		s := &server{Server: declared, run: r}
		check := s.checkRemote
		if s.URL == nil {
			check, loans = s.checkCommand, loans+maxStarts
		}
		if err := s.loadSecrets(); err != nil {
			return err
		} else if err := check(); err != nil {
			return err
		}
		r.servers = append(r.servers, s)
	}
	for i, m := range r.view.Mounts {
		if m.Kind == sandbox.Overlay && m.Path == r.root {
			r.view.Mounts[i].Loans = loans
		}
	}
	return nil
}

func (s *server) loadSecrets() error {
	r := s.run
	for _, name := range s.Secrets {
		if !slices.ContainsFunc(r.policy.Secrets, func(secret *policy.Secret) bool { return secret.Name == name.Value }) {
			return hint.With(fmt.Errorf("%s: mcp.%s names a secret that the policy does not have, %s", name.Rule, s.Name, name.Value), "give each of its secrets a [secrets.NAME] table")
		}
	}
	s.held = slices.DeleteFunc(slices.Clone(r.policy.Secrets), func(secret *policy.Secret) bool { return !s.Holds(secret) })
	s.secrets = secrets.Load(context.Background(), s.held, r.secretsHost())
	for _, missing := range s.secrets.Missing() {
		r.Notice(missing.Error(), hint.Of(missing))
	}
	seed, err := r.seed()
	if err != nil {
		return fmt.Errorf("making the session's placeholders: %w", err)
	}
	s.placeholders = s.secrets.Issue(append(seed, s.Name...))
	return nil
}

func (s *server) checkRemote() error {
	s.credentials = http.Header{}
	for _, secret := range s.held {
		header, value := "authorization", s.placeholders[secret.Name]
		if len(secret.Headers) > 0 {
			header = secret.Headers[0]
		}
		if header == "authorization" {
			value = "Bearer " + value
		}
		if !secret.IsFor(s.Remote()) {
			return hint.With(fmt.Errorf("%s: the secret %s is not for %s, where mcp.%s is", secret.Rule, secret.Name, s.URL.Host, s.Name), "add that to its hosts")
		} else if s.credentials.Get(header) != "" {
			return hint.With(fmt.Errorf("%s: two secrets of mcp.%s would go in the header %s", s.Rule, s.Name, header), "give each its own in headers")
		}
		s.credentials.Set(header, value)
	}
	return nil
}

// serveMCP comes once the recorder and the authority exist. All that it starts ends with ctx, within serving.
func (r *run) serveMCP(ctx context.Context, serving *sync.WaitGroup, o *gateway.Options) {
	o.Relays = map[string]gateway.Relay{}
	for _, s := range r.servers {
		// Only a request starts a server, and the gateway waits for those: serving cannot have run out.
		connect := func() (mcp.Connection, error) { return s.start(ctx, serving) }
		if s.URL != nil {
			transport, wait := s.newGateway(nil, gateway.Options{}).Transport(ctx, s.Server)
			serving.Go(wait)
			connect = func() (mcp.Connection, error) { return mcp.Remote(transport, s.URL.String(), s.credentials), nil }
		}
		o.Relays[s.Name] = mcp.New(ctx, mcp.Options{
			Server: s.Server, Workspace: r.root, Connect: connect, Record: trafficRecorder{r.recorder}.Record,
			Ask: func(conn net.Conn, q mcp.Question) policy.Decision {
				return r.authority.ask(ctx, inquiry{
					Request: approvals.Request{Kind: event.MCP, Target: q.Target, Redacted: q.Redacted, Covers: q.Covers},
					decide:  func(*policy.Policy) policy.Decision { return q.Decision },
					pid:     func() int { return r.authority.inside.Owner(conn) }, alive: q.Waiting,
				})
			},
		})
	}
}

// newGateway returns one with the server's secrets and no relays. inside is nil for a remote server.
func (s *server) newGateway(inside sandbox.Inside, o gateway.Options) *gateway.Gateway {
	o.Secrets, o.Budget, o.Proxy = s.secrets, s.run.budget, gateway.HostProxy()
	return gateway.New(serverAuthority{s.run.authority, s.Name, inside}, trafficRecorder{s.run.recorder}, o)
}

// A serverAuthority asks in a server's name, whose processes are not in the agent's sandbox.
type serverAuthority struct {
	*authority
	name string
	own  sandbox.Inside
}

func (a serverAuthority) askAsServer(ctx context.Context, q inquiry) policy.Decision {
	q.Processes, q.pid = []approvals.Process{{Command: "the MCP server " + a.name}}, func() int { return 0 }
	return a.ask(ctx, q)
}

// AskHost implements gateway.Authority.
func (a serverAuthority) AskHost(ctx context.Context, conn net.Conn, host policy.Host, port uint16) policy.Decision {
	return a.askAsServer(ctx, hostInquiry(a.own, conn, host, port))
}

// AskRequest implements gateway.Authority.
func (a serverAuthority) AskRequest(ctx context.Context, conn net.Conn, q gateway.Question) policy.Decision {
	return a.askAsServer(ctx, requestInquiry(a.own, conn, q))
}

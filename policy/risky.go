package policy

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/redact"
)

// sharedHosting is where anyone can get a name, beyond what the public suffix list has.
var sharedHosting = []string{"amazonaws.com", "windows.net", "azure.com", "googleapis.com", "digitaloceanspaces.com", "cloudflarestorage.com", "ngrok.com", "githubusercontent.com"}

// shared reports whether a pattern covers names that strangers can own.
func (p hostPattern) shared() bool {
	if !p.wildcard {
		return false
	}
	name := "x." + p.host.name
	suffix, official := publicsuffix.PublicSuffix(name)
	// The list takes any last label for a suffix, also a company's own.
	listed := official || strings.Contains(suffix, ".")
	return p.host.name == "" || listed && len(suffix) >= len(p.host.name) || slices.Contains(sharedHosting, p.host.name)
}

// Paths that open more than their files. "~/" stands for the home.
var (
	engineSockets = []string{"/var/run/docker.sock", "/run/docker.sock", "/run/podman/podman.sock", "/run/containerd/containerd.sock", "~/.docker/run/docker.sock", "~/.docker/desktop/docker.sock", "~/.colima/default/docker.sock"}
	credentials   = []string{"~/.ssh", "~/.aws", "~/.gnupg", "~/.kube", "~/.azure", "~/.netrc", "~/.npmrc", "~/.git-credentials", "~/.docker/config.json", "~/.config/gh", "~/.config/gcloud", "~/Library/Keychains"}
	runByTheHost  = []string{"~/bin", "~/go/bin", "~/Library/LaunchAgents", "/etc", "/private/etc", "/usr", "/opt"}
)

func (w *warnings) risks(l *Layer, home string) {
	const nameThem = "name the hosts that you need"
	for _, e := range l.allowed {
		if p, _ := parsePattern(e.Value); p.shared() {
			w.add(e.Rule, nameThem, "%s covers hosts that anyone can own, so the agent can send your code to a stranger", e.Value)
		}
	}
	for _, r := range l.rules {
		if r.Verdict == Allow && r.pattern.shared() {
			w.add(r.Rule, nameThem, "%s covers hosts that anyone can own, and even a GET carries data to them", r.pattern)
		}
	}
	if l.fallback != nil && l.fallback.Verdict == Allow {
		w.add(l.fallback.Rule, `write "ask", and list the usual hosts in network.allow`, "every public host is allowed, so the agent can send your code anywhere")
	}
	for _, s := range l.secrets {
		for _, text := range s.Hosts {
			if p, _ := parseTarget(text); p.shared() {
				w.add(s.Rule, "name the host that the secret is for", "the secret %s goes to %s, which covers hosts that anyone can own", s.Name, text)
			}
		}
	}
	for _, port := range l.hostPorts {
		if port.Host == 2375 || port.Host == 2376 {
			w.add(port.Rule, "remove it", "port %d is Docker's, and whoever reaches it commands this machine", port.Host)
		}
	}
	if l.nested.On {
		w.add(l.nested.Rule, "turn the inner sandbox off instead", "sandbox.nested turns Landlock's file rules off, and exposes more of the kernel")
	}
	w.riskyPaths(l.files, home)
	w.riskyVariables(l)
}

func (w *warnings) riskyPaths(files Files, home string) {
	whole := func(name string) string {
		if rest, ok := strings.CutPrefix(name, "~"); ok {
			name = home + rest
		}
		return path.Clean(name)
	}
	for i, e := range slices.Concat(files.Write, files.Read) {
		name, write := whole(e.Value), i < len(files.Write)
		overlaps := func(other string) bool { return disk.Within(whole(other), name) || disk.Within(name, whole(other)) }
		// Caches are dotfiles too, but are what the list is for.
		dotfile := strings.HasPrefix(name, home+"/.") && !disk.Within(name, home+"/.cache")
		switch {
		case path.Base(name) == "docker.sock" || write && slices.ContainsFunc(engineSockets, overlaps):
			w.add(e.Rule, "remove it", "%s holds a container engine's socket, such as Docker's, and whoever reaches that commands this machine", e.Value)
		case write && (dotfile || slices.ContainsFunc(runByTheHost, overlaps)):
			w.add(e.Rule, "name a folder of data instead; the session has a home of its own", "%s holds dotfiles or programs that this machine runs, and writes there go straight through", e.Value)
		case slices.ContainsFunc(credentials, overlaps):
			w.add(e.Rule, "give the agent a [secrets.NAME] table instead", "%s holds credentials, which the agent could then read", e.Value)
		}
	}
}

func (w *warnings) riskyVariables(l *Layer) {
	const remedy = "use a [secrets.NAME] table, so that the agent gets only a placeholder"
	for _, e := range l.env.Pass {
		if pair := e.Value + "=made-up-value"; strings.Trim(e.Value, "*_") == "" || e.Value == "AWS_*" || redact.Text(pair) != pair {
			w.add(e.Rule, remedy, "%s may hand a credential to the agent", e.Value)
		}
	}
	for _, s := range l.settings {
		if len(s.key) == 3 && s.key[0] == "env" && s.key[1] == "set" && redact.Tokens(redact.WithoutUserinfo(s.text), "") != s.text {
			w.add(s.rule, remedy, "the value of %s looks like a credential", s.key[2])
		}
	}
}

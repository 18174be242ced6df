package session

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/policy"
)

// layers are the parts of a run's policy, lowest first. Any may be missing.
type layers struct {
	toolchains   []*policy.Layer
	agent        []*policy.Layer
	user, file   *policy.Layer
	repo         []*policy.Layer
	flags, ports *policy.Layer
	absent       func(*policy.Secret) bool // if set, tells a preset's key that the user has not set
}

func (l layers) merge() *policy.Policy {
	all := slices.Concat(l.toolchains, l.agent, []*policy.Layer{l.user, l.file}, l.repo, []*policy.Layer{l.flags, l.ports})
	p := policy.Merge(slices.DeleteFunc(all, func(layer *policy.Layer) bool { return layer == nil })...)
	if l.absent != nil {
		p.Secrets = slices.DeleteFunc(p.Secrets, l.absent)
	}
	return p
}

// userLayer loads the user's policy, or nil if there is none. A link to nothing is an error: it was meant to be one.
func (p Places) userLayer() (*policy.Layer, error) {
	if _, err := os.Lstat(p.UserPolicy()); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return loadLayer(p.UserPolicy())
}

func loadLayer(name string) (*policy.Layer, error) {
	layer, err := policy.Load(name)
	if rule := layer.Preset(); rule != "" {
		return nil, hint.With(fmt.Errorf("%s: only a preset can have a [preset] table", rule), "move it to presets/NAME.toml, beside your own policy.toml")
	}
	return layer, err
}

// checkoutOf returns the folder that the key of a [repo] table names.
func (p Places) checkoutOf(key string) string {
	if rest, ok := strings.CutPrefix(key, "~"); ok {
		key = p.Home + rest
	}
	return resolved(key)
}

func (p Places) repoLayers(user *policy.Layer, root string) (tables []*policy.Layer) {
	if user == nil {
		return nil
	}
	for _, key := range user.Repos() {
		if p.checkoutOf(key) == root {
			tables = append(tables, user.Repo(key))
		}
	}
	return tables
}

// layering is what a run knows of its policy's files.
type layering struct {
	fileHash string // of PolicyFile
}

func (r *run) loadPolicy() (err error) {
	if r.layers.user, err = r.Places.userLayer(); err != nil {
		return err
	}
	r.layers.repo = r.Places.repoLayers(r.layers.user, r.root)
	if r.layers.flags, err = policy.AllowFlags(r.Allow); err != nil {
		return err
	}
	if len(r.Publish)+len(r.HostPorts) > 0 {
		if r.layers.ports, err = policy.PortFlags(r.Publish, r.HostPorts); err != nil {
			return err
		}
	}
	if err := r.loadPolicyFile(); err != nil {
		return err
	}
	own := r.layers.merge()
	if r.layers.toolchains, r.sources, err = r.loadToolchains(own); err != nil {
		return err
	} else if err := r.loadAgent(own); err != nil {
		return err
	}
	r.policy = r.layers.merge()
	return checkPorts(r.policy)
}

func (r *run) loadPolicyFile() (err error) {
	// A resumed session must not come back with fewer restrictions because a flag was forgotten.
	remembered := r.PolicyFile == "" && r.Resume != nil
	if remembered {
		r.PolicyFile = r.Resume.Info().PolicyFile
	}
	if r.PolicyFile == "" {
		return nil
	}
	switch r.layers.file, err = loadLayer(r.PolicyFile); {
	case remembered && errors.Is(err, fs.ErrNotExist):
		return hint.With(fmt.Errorf("session %s ran under %s, which is gone", r.Resume, r.PolicyFile), "name a policy with --policy")
	case err != nil:
		return err
	case len(r.layers.file.Repos()) > 0:
		return hint.With(fmt.Errorf("%s has a [repo] table, which only your own policy can", r.PolicyFile), "move it to "+r.Places.UserPolicy())
	case !filepath.IsAbs(r.PolicyFile):
		r.PolicyFile = filepath.Join(r.Places.Dir, r.PolicyFile)
	}
	// An apply may have brought the agent's own edit of it.
	r.fileHash = policy.Merge(r.layers.file).Hash()
	inWorkspace := disk.Within(r.PolicyFile, r.root) || disk.Within(resolved(r.PolicyFile), r.root)
	if remembered && inWorkspace && r.fileHash != r.Resume.Info().PolicyHash {
		return hint.With(fmt.Errorf("%s has changed since session %s ran under it", r.PolicyFile, r.Resume), "read it, then name it again with --policy")
	}
	return nil
}

func (r *run) announcePolicy() {
	own := filepath.Join(r.root, "oxpen.toml")
	if _, err := os.Lstat(own); err == nil && r.PolicyFile == "" {
		rel, _ := filepath.Rel(r.Places.Dir, own)
		r.Notice("this repository's oxpen.toml is not loaded", "read it, then use it with --policy "+text.Command([]string{rel}))
	}
}

// effective is the run's policy as the history keeps it.
func (r *run) effective() string { return "" }

// Policy is the one that a new run in this checkout would have, without presets or flags.
func (p Places) Policy() (*policy.Policy, error) {
	user, err := p.userLayer()
	return layers{user: user, repo: p.repoLayers(user, p.Root)}.merge(), err
}

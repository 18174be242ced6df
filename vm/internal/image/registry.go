package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/oxpen/oxpen/internal/hint"
)

// pull makes a disk of an image in a registry, unless its contents are here already. It uses Docker's logins, if there are any.
func (c *Cache) pull(ctx context.Context, ref name.Reference) (key string, err error) {
	defer func() { err = explainPull(ref, err) }()
	c.report("looking up "+ref.String(), 0, 0)
	repo := ref.Context()
	login, err := authn.Resolve(ctx, authn.DefaultKeychain, repo)
	if err != nil {
		login = authn.Anonymous // a public image must not need the helper of a Docker that was removed
	}
	via, err := transport.NewWithContext(ctx, repo.Registry, login, c.transport(), []string{repo.Scope(transport.PullScope)})
	if err != nil {
		return "", err
	}
	r := repository{fmt.Sprintf("%s://%s/v2/%s/", repo.Scheme(), repo.RegistryStr(), repo.RepositoryStr()), &http.Client{Transport: via, CheckRedirect: checkRedirect, Timeout: maxSilence}}
	top, err := r.read(ctx, manifests, ref.Identifier())
	if digest, pinned := ref.(name.Digest); err == nil && pinned {
		err = checkDigest(top, digest.DigestStr())
	}
	if err != nil {
		return "", err
	}
	d, err := c.describe(top, func(kind document, digest string) ([]byte, error) { return r.read(ctx, kind, digest) })
	if err != nil {
		return "", err
	}
	for i, l := range d.layers {
		d.layers[i].url = r.base + "blobs/sha256:" + l.sum
	}
	_, err = c.entry(ctx, roots, d.key(), func(dir string) error {
		return c.withBlobs(ctx, "downloading "+ref.String(), via, d.layers, func(layers []*io.SectionReader) error {
			return c.writeRoot(ctx, dir, d.env, layers)
		})
	})
	return d.key(), err
}

type repository struct {
	base   string
	client *http.Client
}

func (r repository) read(ctx context.Context, kind document, id string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.base+string(kind)+"/"+id, nil)
	if err != nil {
		return nil, err
	}
	if kind == manifests {
		for _, t := range []types.MediaType{types.OCIImageIndex, types.OCIManifestSchema1, types.DockerManifestList, types.DockerManifestSchema2} {
			req.Header.Add("Accept", string(t))
		}
	}
	resp, err := r.client.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, which may be a signed one
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, &transport.Error{StatusCode: resp.StatusCode}
	}
	return readDocument(ctx, resp.Body)
}

func explainPull(ref name.Reference, err error) error {
	if err == nil {
		return nil
	}
	remedy := "check the network and $HTTPS_PROXY, and try again: what has arrived is kept. `oxpen vm prepare --image FILE` takes an archive instead"
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		err = fmt.Errorf("%s answered %d %s", ref.Context().RegistryStr(), refusal.StatusCode, http.StatusText(refusal.StatusCode))
		if refusal.StatusCode < http.StatusInternalServerError && refusal.StatusCode != http.StatusTooManyRequests {
			remedy = "check the name and the tag; a private image needs a login in ~/.docker/config.json"
		}
	} else if own := hint.Of(err); own != "" {
		remedy = own
	}
	return hint.With(fmt.Errorf("cannot get the image %s: %w", ref, err), remedy)
}

package image

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/oxpen/oxpen/internal/hint"
)

// Limits on the documents that describe an image.
const (
	maxDocument = 4 << 20
	maxIndexes  = 4 // within one another
	maxEnv      = 64 << 10
)

// A document is a kind of them, by its folder in a registry's API.
type document string

const (
	manifests document = "manifests"
	configs   document = "blobs"
)

func readDocument(ctx context.Context, r io.Reader) ([]byte, error) {
	return io.ReadAll(limited(ctx, r, "a document that describes it", maxDocument))
}

func checkDigest(data []byte, digest string) error {
	if got := fmt.Sprintf("sha256:%x", sha256.Sum256(data)); got != digest {
		return fmt.Errorf("a document that describes it has the digest %s, and not %s", got, digest)
	}
	return nil
}

// A description is all of an image that goes into its disk.
type description struct {
	env    []string
	layers []blob
}

func (d description) key() string {
	parts := []string{"ext4", keyOf(d.env...)}
	for _, l := range d.layers {
		parts = append(parts, l.sum)
	}
	return keyOf(parts...)
}

// unfit marks what is wrong with an image itself, so that no other try would help.
func (c *Cache) unfit(err error) error {
	return hint.With(err, "choose another image, one for linux/"+string(c.Arch))
}

// describe follows an index or a manifest to the image for the guest's processor. It checks what read returns.
func (c *Cache) describe(data []byte, read func(kind document, digest string) ([]byte, error)) (description, error) {
	follow := func(kind document, to v1.Descriptor) ([]byte, error) {
		if to.Digest.Algorithm != "sha256" {
			return nil, c.unfit(errors.New("it is not an OCI or Docker image with SHA-256 digests"))
		}
		data, err := read(kind, to.Digest.String())
		if err != nil {
			return nil, err
		}
		return data, checkDigest(data, to.Digest.String())
	}
	for range maxIndexes + 1 {
		var m struct {
			Manifests, Layers []v1.Descriptor
			Config            v1.Descriptor
		}
		if err := json.Unmarshal(data, &m); err != nil {
			return description{}, c.unfit(fmt.Errorf("its manifest cannot be read: %w", err))
		}
		if len(m.Manifests) == 0 {
			config, err := follow(configs, m.Config)
			if err != nil {
				return description{}, err
			}
			d, _, err := c.readConfig(config)
			if err == nil {
				d.layers, err = blobsOf(m.Layers)
			}
			return d, c.unfit(err)
		}
		i := slices.IndexFunc(m.Manifests, func(d v1.Descriptor) bool { return d.Platform != nil && c.suits(*d.Platform) })
		if i < 0 {
			i = slices.IndexFunc(m.Manifests, func(d v1.Descriptor) bool { return d.Platform == nil })
		}
		if i < 0 {
			return description{}, c.unfit(fmt.Errorf("it has no build for linux/%s", c.Arch))
		}
		var err error
		if data, err = follow(manifests, m.Manifests[i]); err != nil {
			return description{}, err
		}
	}
	return description{}, c.unfit(fmt.Errorf("it has more than %d indexes within one another", maxIndexes))
}

func (c *Cache) suits(p v1.Platform) bool { return p.OS == "linux" && p.Architecture == string(c.Arch) }

// readConfig also returns the digests of the layers, as they are without compression.
func (c *Cache) readConfig(data []byte) (description, []v1.Hash, error) {
	var config struct {
		v1.Platform
		Config struct{ Env []string }
		RootFS v1.RootFS
	}
	if err := json.Unmarshal(data, &config); err != nil {
		return description{}, nil, fmt.Errorf("its configuration cannot be read: %w", err)
	} else if !c.suits(config.Platform) {
		return description{}, nil, fmt.Errorf("it is for %.40q, and the guest is linux/%s", config.OS+"/"+config.Architecture, c.Arch)
	} else if len(strings.Join(config.Config.Env, " ")) > maxEnv {
		return description{}, nil, tooLarge("its environment", maxEnv)
	}
	env := slices.DeleteFunc(config.Config.Env, func(pair string) bool { return strings.Index(pair, "=") < 1 || strings.Contains(pair, "\x00") })
	return description{env: env}, config.RootFS.DiffIDs, nil
}

// blobsOf heeds no address that a layer names: all comes from where the image does.
func blobsOf(layers []v1.Descriptor) (blobs []blob, err error) {
	if len(layers) > maxLayers {
		return nil, fmt.Errorf("it has more than %d layers", maxLayers)
	}
	var total int64
	for _, l := range layers {
		if l.Digest.Algorithm != "sha256" || l.Size < 0 {
			return nil, errors.New("a layer lacks a size or a SHA-256 digest")
		} else if l.Size > maxImage-total {
			return nil, tooLarge("it", maxImage)
		}
		total, blobs = total+l.Size, append(blobs, blob{sum: l.Digest.Hex, size: l.Size})
	}
	return blobs, nil
}

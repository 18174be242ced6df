package imagetest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/oxpen/oxpen/vm/internal/image"
)

// Registry serves the root of [Files] under any name and tag. more are tar archives, for further layers.
func Registry(tb testing.TB, arch image.Arch, env []string, more ...[]byte) http.Handler {
	tb.Helper()
	check := func(err error) {
		if err != nil {
			tb.Fatal(err)
		}
	}
	blobs := map[string]*io.SectionReader{}
	add := func(kind types.MediaType, content io.ReaderAt) v1.Descriptor {
		digest, size, err := v1.SHA256(io.NewSectionReader(content, 0, 1<<40))
		check(err)
		blobs[digest.String()] = io.NewSectionReader(content, 0, size)
		return v1.Descriptor{MediaType: kind, Digest: digest, Size: size}
	}
	_, name := Files(tb, arch)
	root, err := os.Open(name)
	check(err)
	tb.Cleanup(func() { root.Close() })
	config, err := json.Marshal(v1.ConfigFile{OS: "linux", Architecture: string(arch), Config: v1.Config{Env: env}})
	check(err)
	m := v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1,
		Config: add(types.OCIConfigJSON, bytes.NewReader(config)), Layers: []v1.Descriptor{add(types.OCIUncompressedLayer, root)},
	}
	for _, layer := range more {
		m.Layers = append(m.Layers, add(types.OCIUncompressedLayer, bytes.NewReader(layer)))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if blob := blobs[path.Base(r.URL.Path)]; blob != nil {
			http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(blob, 0, blob.Size()))
		} else if path.Base(path.Dir(r.URL.Path)) == "manifests" {
			w.Header().Set("Content-Type", string(m.MediaType))
			_ = json.NewEncoder(w).Encode(m) // the client finds it cut short
		} else if r.URL.Path != "/v2/" {
			http.NotFound(w, r)
		}
	})
}

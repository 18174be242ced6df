package image

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const tag = "registry.test/team/image:1"

// imageOf has one program beside sh, and a PATH that leads to it through a link.
func imageOf(t *testing.T, platform string, programs Arch, tool string) v1.Image {
	t.Helper()
	system, arch, _ := strings.Cut(platform, "/")
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: system, Architecture: arch, Config: v1.Config{Env: []string{"PATH=/bin", "A=b", "odd"}}})
	check(t, err)
	img, err = mutate.AppendLayers(img,
		static.NewLayer(gzipped(tarOf("bin->usr/bin", "usr/bin/sh="+program(programs, ""), "usr/bin/old=1")), types.DockerLayer),
		static.NewLayer(gzipped(tarOf("usr/bin/"+tool+"=1", "usr/bin/.wh.old")), types.DockerLayer))
	check(t, err)
	return img
}

func indexOf(t *testing.T, arches ...Arch) (index v1.ImageIndex) {
	t.Helper()
	index = empty.Index
	for _, arch := range arches {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: imageOf(t, "linux/"+string(arch), arch, "tool"), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: string(arch)}},
		})
	}
	return index
}

func newRegistry(t *testing.T) (*Cache, *network, func(ref string, image remote.Taggable)) {
	t.Helper()
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	c, n := newCache(t, handler)
	return c, n, func(ref string, image remote.Taggable) {
		parsed, err := name.ParseReference(ref)
		check(t, err)
		check(t, remote.Push(parsed, image, remote.WithTransport(&network{Handler: handler})))
	}
}

// has returns a check for the results of a call that gives a root.
func has(t *testing.T, tool string) func(Root, error) {
	t.Helper()
	return func(r Root, err error) {
		t.Helper()
		if _, missing := os.Stat(r.Disk); err != nil || missing != nil || !slices.Equal(r.Programs, []string{"sh", tool}) || !slices.Equal(r.Env, []string{"PATH=/bin", "A=b"}) {
			t.Fatalf("got %+v, %v; want an image with %s", r, err, tool)
		}
	}
}

func TestATagIsLookedUpOnce(t *testing.T) {
	c, n, push := newRegistry(t)
	push(tag, indexOf(t, ARM64, AMD64))
	has(t, "tool")(c.Root(t.Context(), tag))
	push(tag, imageOf(t, "linux/amd64", AMD64, "tool2"))
	n.requests = nil
	if has(t, "tool")(c.Root(t.Context(), tag)); len(n.requests)+len(entries(c, downloads)) > 0 {
		t.Errorf("it asked for %q, and left %q", n.requests, entries(c, downloads))
	}
	has(t, "tool2")(c.UpdateRoot(t.Context(), tag))
	has(t, "tool2")(c.Root(t.Context(), tag))
}

func TestTheDefaultImageCanBeChosen(t *testing.T) {
	c, _, push := newRegistry(t)
	push(DefaultImage, imageOf(t, "linux/amd64", AMD64, "usual"))
	push(tag, imageOf(t, "linux/amd64", AMD64, "tool"))
	has(t, "tool")(c.UseRoot(t.Context(), tag))
	_, err := c.UseRoot(t.Context(), tag+"0")
	refused(t, err, "registry.test answered 404")
	has(t, "tool")(c.Root(t.Context(), ""))
	check(t, c.Forget())
	has(t, "usual")(c.Root(t.Context(), ""))
}

func TestImagesForAnotherPlatformAreRefused(t *testing.T) {
	for why, image := range map[string]remote.Taggable{
		"no build for linux/amd64":   indexOf(t, ARM64),
		`is for "linux/arm64"`:       imageOf(t, "linux/arm64", ARM64, "tool"),
		`is for "windows/amd64"`:     imageOf(t, "windows/amd64", AMD64, "tool"),
		"programs are not for amd64": imageOf(t, "linux/amd64", ARM64, "tool"),
	} {
		c, _, push := newRegistry(t)
		push(tag, image)
		_, err := c.Root(t.Context(), tag)
		if refused(t, err, why); len(entries(c, roots)) > 0 {
			t.Errorf("%s: it kept %q", why, entries(c, roots))
		}
	}
}

func TestARegistryCannotChangeWhatADigestNames(t *testing.T) {
	img := imageOf(t, "linux/amd64", AMD64, "tool")
	digest, _ := img.Digest()
	manifest, _ := img.Manifest()
	for _, changed := range []v1.Hash{{}, digest, manifest.Config.Digest, manifest.Layers[1].Digest} {
		c, n, push := newRegistry(t)
		push(tag, img)
		honest := n.Handler
		n.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if changed.Hex != "" && strings.HasSuffix(r.URL.Path, changed.Hex) {
				_, _ = io.WriteString(w, " ")
			}
			honest.ServeHTTP(w, r)
		})
		if r, err := c.Root(t.Context(), "registry.test/team/image@"+digest.String()); changed.Hex == "" {
			has(t, "tool")(r, err)
		} else {
			refused(t, err, changed.Hex)
		}
	}
}

func TestOddManifestsAreRefused(t *testing.T) {
	const config = `{"os":"linux","architecture":"amd64"}`
	with := func(layers ...string) string {
		return `{"config":{"digest":"sha256:` + sumOf([]byte(config)) + `"},"layers":[` + strings.Join(layers, ",") + `]}`
	}
	layer := func(size int64) string { return fmt.Sprintf(`{"digest":"sha256:%s","size":%d}`, sumOf(nil), size) }
	for why, manifest := range map[string]string{
		"cannot be read":        "<html>",
		"not an OCI or Docker":  `{"schemaVersion":1}`,
		"larger than 4 MiB":     strings.Repeat(" ", maxDocument+1),
		"larger than 32 GiB":    with(layer(1<<62), layer(1<<62)),
		"lacks a size":          with(layer(-1)),
		"more than 256 layers":  with(slices.Repeat([]string{layer(0)}, 257)...),
		"manifest cannot be re": with(`{"digest":"sha256:../../x","size":1}`),
		"no Linux program":      with(),
	} {
		c, _ := newCache(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, map[bool]string{true: manifest, false: config}[strings.Contains(r.URL.Path, "/manifests/")])
		}))
		_, err := c.Root(t.Context(), tag)
		refused(t, err, why)
	}
}

func TestALoginGoesOnlyToItsRegistry(t *testing.T) {
	c, n, push := newRegistry(t)
	push(tag, imageOf(t, "linux/amd64", AMD64, "tool"))
	open := n.Handler
	n.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case r.URL.Host == "cdn.test" && r.Header.Get("Authorization") != "":
			t.Error("the login followed a redirect")
		case r.URL.Host == "cdn.test":
			open.ServeHTTP(w, r)
		case r.URL.Path == "/token" && password == "made-up":
			_, _ = io.WriteString(w, `{"token":"granted"}`)
		case r.Header.Get("Authorization") != "Bearer granted":
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://registry.test/token"`)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			http.Redirect(w, r, "https://cdn.test"+r.URL.Path, http.StatusTemporaryRedirect)
		}
	})
	_, err := c.Root(t.Context(), tag)
	refused(t, err, "answered 401")
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	login := base64.StdEncoding.EncodeToString([]byte("me:made-up"))
	check(t, os.WriteFile(dir+"/config.json", []byte(`{"auths":{"registry.test":{"auth":"`+login+`"}}}`), 0o600))
	has(t, "tool")(c.Root(t.Context(), tag))
}

// dockerSave is the older format, with plain layers, one of which is a link.
func dockerSave(layer []byte, claimed []byte) []byte {
	config := fmt.Sprintf(`{"os":"linux","architecture":"amd64","config":{"Env":["PATH=/bin","A=b"]},"rootfs":{"diff_ids":["sha256:%s","sha256:%[1]s"]}}`, sumOf(claimed))
	manifest, _ := json.Marshal([]map[string]any{{"Config": "c.json", "RepoTags": []string{tag}, "Layers": []string{"a/layer.tar", "b/layer.tar"}}})
	return tarOf("a/layer.tar="+string(layer), "b/layer.tar->../a/layer.tar", "c.json="+config, "manifest.json="+string(manifest))
}

func TestLocalImages(t *testing.T) {
	folder, crane := t.TempDir(), filepath.Join(t.TempDir(), "crane.tar")
	_, err := layout.Write(folder, indexOf(t, ARM64, AMD64))
	check(t, errors.Join(err, tarball.WriteToFile(crane, name.MustParseReference(tag), imageOf(t, "linux/amd64", AMD64, "tool"))))
	var members []string
	check(t, filepath.Walk(folder, func(name string, _ os.FileInfo, err error) error {
		if data, notFile := os.ReadFile(name); notFile == nil {
			members = append(members, "."+strings.TrimPrefix(name, folder)+"="+string(data))
		}
		return err
	}))
	layer := tarOf("bin/"+shell, "bin/tool=1")
	for file, tagged := range map[string]bool{folder: false, saved(t, tarOf(members...)): false, crane: true, saved(t, gzipped(dockerSave(layer, layer))): true} {
		c, n := newCache(t, nil)
		has(t, "tool")(c.UseRoot(t.Context(), file))
		check(t, os.RemoveAll(file))
		if has(t, "tool")(c.Root(t.Context(), "")); tagged {
			has(t, "tool")(c.Root(t.Context(), tag))
		}
		if len(n.requests) > 0 {
			t.Errorf("%s: it asked for %q", file, n.requests)
		}
	}
	c, _ := newCache(t, nil)
	if r, err := c.UseRoot(t.Context(), saved(t, xzipped(t, layer))); err != nil || !slices.Equal(r.Programs, []string{"sh", "tool"}) {
		t.Errorf("a plain archive gives %+v, %v", r, err)
	}
	for why, file := range map[string]string{
		"does not match its digest": saved(t, dockerSave(layer, nil)),
		"not a whole tar archive":   saved(t, layer[:600]),
		"no Linux program":          saved(t, nil),
		"not an OCI layout":         t.TempDir(),
		"no such file":              "typo.tar.gz",
		"not a regular file":        os.DevNull,
		"holds 2 images":            saved(t, tarOf("manifest.json=[{},{}]")),
		"not the name of an image":  "Not A Name",
	} {
		_, err := c.UseRoot(t.Context(), file)
		refused(t, err, why)
	}
}

func TestALayerIsWholeOrAbsent(t *testing.T) {
	c, _ := newCache(t, nil)
	fills := 0
	layer := func(image, contents string, failure error) (string, error) {
		return c.Layer(t.Context(), Root{ID: image}, contents, func(disk string) error {
			fills++
			e2fs(t, "e2fsck", "-fn", disk)
			return failure
		})
	}
	if _, err := layer("a", "go", io.EOF); !errors.Is(err, io.EOF) || len(entries(c, layers)) > 0 {
		t.Fatalf("got %v, and kept %q", err, entries(c, layers))
	}
	// This is what a kill leaves.
	for _, contents := range []string{"go", "never again"} {
		name := c.path(layers, keyOf("a", contents))
		check(t, errors.Join(os.Mkdir(name+".new", 0o700), os.WriteFile(name+".new/"+diskFile, []byte("half"), 0o600), os.WriteFile(name+".lock", nil, 0o600)))
	}
	for _, key := range [][2]string{{"a", "go"}, {"a", "go"}, {"b", "go"}, {"a", "rust"}} {
		disk, err := layer(key[0], key[1], nil)
		if info, missing := os.Stat(disk); err != nil || missing != nil || info.Mode() != 0o400 {
			t.Fatal(info, err)
		}
	}
	if fills != 4 || len(entries(c, layers)) != 3 {
		t.Errorf("%d fills made %q", fills, entries(c, layers))
	} else if check(t, c.DropLayers()); len(entries(c, layers)) > 0 {
		t.Errorf("%q are left", entries(c, layers))
	}
}

func TestWhatIsOldGoesUnlessItCameFromAFile(t *testing.T) {
	c, _, push := newRegistry(t)
	roots := map[string]Root{}
	for _, tool := range []string{"old", "used", "with-new"} {
		push(tag+tool, imageOf(t, "linux/amd64", AMD64, "tool-"+tool))
	}
	var errs [5]error
	roots["file"], errs[0] = c.UseRoot(t.Context(), saved(t, tarOf(shell)))
	roots["old"], errs[1] = c.Root(t.Context(), tag+"old")
	roots["used"], errs[2] = c.Root(t.Context(), tag+"used")
	for _, r := range roots {
		check(t, os.Chtimes(filepath.Dir(r.Disk), time.Time{}, time.Now().Add(-keepUnused-time.Hour)))
	}
	_, errs[3] = c.Root(t.Context(), tag+"used")
	_, errs[4] = c.Root(t.Context(), tag+"with-new")
	check(t, errors.Join(errs[:]...))
	for which, r := range roots {
		if _, gone := os.Stat(r.Disk); gone != nil != (which == "old") {
			t.Errorf("%s: %v", which, gone)
		}
	}
	has(t, "tool-old")(c.Root(t.Context(), tag+"old"))
}

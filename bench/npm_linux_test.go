package bench

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/oxpen/oxpen/internal/harness"
)

const filesInAPackage = 25

// tarball packs a package whose files have about 4 KB each.
func tarball(name string) ([]byte, error) {
	files := fstest.MapFS{"package/package.json": {Data: fmt.Appendf(nil, `{"name": %q, "version": "1.0.0"}`, name), Mode: 0o644}}
	for i := range filesInAPackage - 1 {
		var code []byte
		for line := range 80 {
			code = fmt.Appendf(code, "exports.part%d = (x) => x * %d + %q.length;\n", line, i*line, name)
		}
		files[fmt.Sprintf("package/lib/%d/%d.js", i%3, i)] = &fstest.MapFile{Data: code, Mode: 0o644}
	}
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	err := errors.Join(archive.AddFS(files), archive.Close(), zipper.Close())
	return packed.Bytes(), err
}

// 200 packages with 5,000 files in all, with no lock file and an empty cache. Oxpen's node preset reads each request.
func BenchmarkPeersNpmInstall(b *testing.B) {
	address, packages := harness.Address(), sized(200, 3)
	f := newField(b, address, "npm")
	tarballs, documents := map[string][]byte{}, map[string]string{}
	var wanted []string
	for i := range packages {
		name := fmt.Sprint("dep", i)
		packed, err := tarball(name)
		if err != nil {
			b.Fatal(err)
		}
		sum := sha512.Sum512(packed)
		tarballs["/"+name+".tgz"] = packed
		documents["/"+name] = fmt.Sprintf(`{"name": %[1]q, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": %[1]q, "version": "1.0.0", "dist": {"tarball": "http://HOST/%[1]s.tgz", "integrity": "sha512-%[2]s"}}}}`,
			name, base64.StdEncoding.EncodeToString(sum[:]))
		wanted = append(wanted, fmt.Sprintf(`%q: "^1.0.0"`, name))
	}
	serve(b, address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, ok := tarballs[r.URL.Path]
		if !ok {
			body = []byte(strings.Replace(documents[r.URL.Path], "HOST", r.Host, 1))
		}
		_, _ = w.Write(body) // npm notices
	}))
	f.Write("home/.npmrc", "registry=http://"+address+"/\n")
	// The sandbox has a loopback of its own, so oxpen's user knows the registry by a name.
	f.Write("home/.config/oxpen/policy.toml", fmt.Sprintf("network.hosts = { 'registry.test' = %q }", address))
	f.peers[0].wrapper = append([]string{"env", "npm_config_registry=http://registry.test/"}, f.peers[0].wrapper...)
	f.Write("repo/package.json", `{"dependencies": {`+strings.Join(wanted, ", ")+`}}`)
	f.Write("repo/.gitignore", "node_modules\nout\npackage-lock.json\n")
	f.Shell("git add . && git commit -qm files")
	f.race("ms", "native", f.fresh(fmt.Sprintf(`npm install --cache out --no-audit --no-fund --no-update-notifier --fetch-retries 0
		test -f node_modules/dep%d/lib/0/0.js`, packages-1)))
}

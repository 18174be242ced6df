package e2e

import (
	"archive/zip"
	"crypto/rand"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/mod/sumdb"
	"golang.org/x/mod/sumdb/dirhash"
	"golang.org/x/mod/sumdb/note"

	"github.com/oxpen/oxpen/internal/harness"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// mocks serve www/HOST/PATH, on ports 80 and 443 of one address.
type mocks struct {
	*http.ServeMux
	address  string
	mu       sync.Mutex
	requests []string
}

func newMocks(t *testing.T, w *harness.World) *mocks {
	t.Helper()
	m := &mocks{ServeMux: http.NewServeMux(), address: harness.Address()}
	m.HandleFunc("/", func(rw http.ResponseWriter, r *http.Request) {
		http.ServeFile(rw, r, filepath.Join(w.Dir, "www", r.Host, r.URL.Path))
	})
	for _, port := range []string{"80", "443"} {
		listener, err := net.Listen("tcp", m.address+":"+port)
		check(t, err)
		server := &httptest.Server{Listener: listener, Config: &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			m.mu.Lock()
			m.requests = append(m.requests, fmt.Sprintln(r.Method, r.Host+r.URL.Path, r.Header.Get("Authorization")))
			m.mu.Unlock()
			if r.Method == http.MethodConnect {
				m.tunnel(rw)
			} else {
				m.ServeHTTP(rw, r)
			}
		})}}
		if t.Cleanup(server.Close); port == "80" {
			server.Start()
			continue
		}
		server.StartTLS()
		w.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	}
	w.Env = append(w.Env, "SSL_CERT_FILE="+w.Dir+"/ca.pem")
	return m
}

// tunnel is a proxy that leads to the mocks, whatever it is asked for.
func (m *mocks) tunnel(w http.ResponseWriter) {
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	server, err := net.Dial("tcp", m.address+":443")
	if err != nil {
		return
	}
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

// taken returns the requests since it was last called.
func (m *mocks) taken() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer func() { m.requests = nil }()
	return strings.Join(m.requests, "")
}

// addDeb packs the folder debs/NAME, and lists it at apt.example.com.
func addDeb(t *testing.T, w *harness.World, name string) {
	t.Helper()
	control := "Package: " + name + "\nVersion: 1\nArchitecture: all\nMaintainer: nobody\nDescription: a mock\n"
	w.Write("debs/"+name+"/DEBIAN/control", control)
	dir := w.Dir + "/www/apt.example.com/"
	check(t, os.MkdirAll(dir, 0o755))
	w.Run("dpkg-deb", "--root-owner-group", "-Znone", "--build", w.Dir+"/debs/"+name, dir+name+".deb")
	deb, err := os.ReadFile(dir + name + ".deb")
	listed, _ := os.ReadFile(dir + "Packages")
	check(t, errors.Join(err, os.WriteFile(dir+"Packages", fmt.Appendf(listed, "%sFilename: %s.deb\nSize: %d\nSHA256: %x\n\n", control, name, len(deb), sha256.Sum256(deb)), 0o644)))
}

// addGo serves a made-up release at go.example.com, and returns GOSUMDB for the database that vouches for it.
func (m *mocks) addGo(t *testing.T, w *harness.World, release string) string {
	t.Helper()
	const module, goMod = "golang.org/toolchain", "module golang.org/toolchain\n"
	version := "v0.0.1-" + release + ".linux-amd64"
	base := "www/go.example.com/" + module + "/@v/" + version
	w.Write(base+".mod", goMod)
	w.Write(base+".info", `{"Version": "`+version+`"}`)
	var packed strings.Builder
	z := zip.NewWriter(&packed)
	for name, content := range map[string]string{"bin/go": "#!/bin/sh\necho " + release + "\n", "pkg/tool/compile": "", "src/_go.mod": "module std\n"} {
		f, err := z.Create(module + "@" + version + "/" + name)
		check(t, err)
		_, _ = io.WriteString(f, content)
	}
	check(t, z.Close())
	w.Write(base+".zip", packed.String())
	zipSum, zipErr := dirhash.HashZip(filepath.Join(w.Dir, base+".zip"), dirhash.Hash1)
	modSum, modErr := dirhash.Hash1([]string{"go.mod"}, func(string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(goMod)), nil })
	signer, verifier, err := note.GenerateKey(rand.Reader, "sum.example.com")
	check(t, errors.Join(zipErr, modErr, err))
	m.Handle("sum.example.com/", sumdb.NewServer(sumdb.NewTestServer(signer, func(string, string) ([]byte, error) {
		return fmt.Appendf(nil, "%s %s %s\n%[1]s %[2]s/go.mod %[4]s\n", module, version, zipSum, modSum), nil
	})))
	return verifier
}

// addAgent serves the folder package at npm.example.com.
func addAgent(w *harness.World, name string) {
	const manifest = `{"name": %q, "version": "1.0.0", "bin": {"claude": "claude"}, "dist": {"tarball": "https://npm.example.com/agent.tgz"}}`
	w.Write("package/package.json", fmt.Sprintf(manifest, name))
	w.Write("www/npm.example.com/"+name, fmt.Sprintf(`{"name": %[1]q, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": `+strings.Replace(manifest, "%q", "%[1]q", 1)+`}}`, name))
	w.Run("tar", "-C", w.Dir, "-czf", w.Dir+"/www/npm.example.com/agent.tgz", "package")
}

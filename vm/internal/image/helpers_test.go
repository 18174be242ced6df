package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/oxpen/oxpen/internal/hint"
)

func TestMain(m *testing.M) {
	// No login of this machine's is read, and no proxy used.
	os.Clearenv()
	os.Exit(m.Run())
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// refused also wants a remedy.
func refused(tb testing.TB, err error, why string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), why) || hint.Of(err) == "" {
		tb.Errorf("got %v (hint: %s), and not an error with %q and a hint", err, hint.Of(err), why)
	}
}

func sumOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func saved(tb testing.TB, data []byte) string {
	tb.Helper()
	name := filepath.Join(tb.TempDir(), "file.tar")
	check(tb, os.WriteFile(name, data, 0o600))
	return name
}

// program returns an ELF file that has only a .modinfo section.
func program(arch Arch, modinfo string) string {
	const names, headers = "\x00.modinfo\x00", 64 + 3*64
	h := elf.Header64{Type: uint16(elf.ET_REL), Machine: uint16(arches[arch].machine), Version: 1, Shoff: 64, Ehsize: 64, Shentsize: 64, Shnum: 3, Shstrndx: 1}
	copy(h.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	data, _ := binary.Append(nil, binary.LittleEndian, h)
	data, _ = binary.Append(data, binary.LittleEndian, []elf.Section64{
		{},
		{Type: uint32(elf.SHT_STRTAB), Off: headers, Size: uint64(len(names))},
		{Name: 1, Type: uint32(elf.SHT_PROGBITS), Off: uint64(headers + len(names)), Size: uint64(len(modinfo))},
	})
	return string(data) + names + modinfo
}

// tarOf takes "folder/", "file=content", "link->target", "hard=>target" and "device!".
func tarOf(entries ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, entry := range entries {
		h, content := tar.Header{Mode: 0o755, Typeflag: tar.TypeReg, Format: tar.FormatGNU}, ""
		h.Name, content, _ = strings.Cut(entry, "=")
		if target, ok := strings.CutPrefix(content, ">"); ok {
			h.Typeflag, h.Linkname, content = tar.TypeLink, target, ""
		} else if name, target, ok := strings.Cut(h.Name, "->"); ok {
			h.Typeflag, h.Name, h.Linkname = tar.TypeSymlink, name, target
		} else if name, ok := strings.CutSuffix(h.Name, "!"); ok {
			h.Typeflag, h.Name = tar.TypeChar, name
		} else if strings.HasSuffix(h.Name, "/") {
			h.Typeflag = tar.TypeDir
		}
		h.Size = int64(len(content))
		if err := w.WriteHeader(&h); err != nil {
			panic(err)
		}
		_, _ = io.WriteString(w, content)
	}
	_ = w.Close()
	return out.Bytes()
}

// A network is the only one that these tests have. It opens no socket.
type network struct {
	http.Handler
	mu       sync.Mutex
	requests []string // the URL, and any range
	cutAfter int      // if not 0, a longer answer breaks off there
}

func (n *network) RoundTrip(req *http.Request) (*http.Response, error) {
	n.mu.Lock()
	n.requests = append(n.requests, strings.TrimSpace(req.URL.String()+" "+req.Header.Get("Range")))
	n.mu.Unlock()
	if n.Handler == nil {
		return nil, errors.New("the network is down")
	}
	served := req.Clone(req.Context())
	if served.Body == nil {
		served.Body = http.NoBody
	}
	w := httptest.NewRecorder()
	n.ServeHTTP(w, served)
	resp := w.Result()
	if resp.Request = req; n.cutAfter > 0 && w.Body.Len() > n.cutAfter {
		resp.Body = io.NopCloser(io.MultiReader(io.LimitReader(w.Body, int64(n.cutAfter)), iotest.ErrReader(io.ErrUnexpectedEOF)))
	}
	return resp, nil
}

func newCache(tb testing.TB, handler http.Handler) (*Cache, *network) {
	tb.Helper()
	n := &network{Handler: handler}
	return &Cache{Dir: tb.TempDir(), Arch: AMD64, Transport: n}, n
}

// entries lists a shelf, but for its locks.
func entries(c *Cache, s shelf) (names []string) {
	all, _ := os.ReadDir(c.path(s, ""))
	for _, entry := range all {
		if filepath.Ext(entry.Name()) != ".lock" {
			names = append(names, entry.Name())
		}
	}
	return names
}

package image

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

var shell = "sh=" + program(AMD64, "")

func newFlattener(ctx context.Context, layers ...[]byte) *flattener {
	var readers []*io.SectionReader
	for _, l := range append(layers, tarOf(shell)) {
		readers = append(readers, section(l))
	}
	return &flattener{readers, AMD64, (&Cache{}).step(ctx, "", 2*sizeOf(readers)), tree{root: newFolder(), limit: 1000}, 1 << 20}
}

// flattened lists the result in tarOf's terms.
func flattened(f *flattener) (string, error) {
	var out bytes.Buffer
	if err := f.survey(); err != nil {
		return "", err
	} else if err := f.writeArchive(tar.NewWriter(&out)); err != nil {
		return "", err
	}
	var list []string
	for r := tar.NewReader(&out); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(slices.Sorted(slices.Values(list)), " "), nil
		} else if err != nil {
			return "", err
		}
		content, _ := io.ReadAll(r)
		if mark := map[byte]string{tar.TypeReg: "=", tar.TypeDir: "/", tar.TypeSymlink: "->", tar.TypeLink: "=>"}[h.Typeflag]; h.Name != "sh" {
			list = append(list, h.Name+mark+h.Linkname+string(content))
		}
	}
}

func layersOf(text string) (layers [][]byte) {
	for layer := range strings.SplitSeq(text, "|") {
		layers = append(layers, tarOf(strings.Fields(layer)...))
	}
	return layers
}

func TestLayersApplyInOrder(t *testing.T) {
	for _, c := range [][2]string{
		{"a=1 b=1 | a=2", "a=2 b=1"},
		{"a=1 a=2", "a=2"},
		{"d/a=1 | d/ d/b=2", "d/ d/a=1 d/b=2"},
		{"a=1 d/x=1 k=1 | .wh.a .wh.d .wh.none", "k=1"},
		{"d/a=1 | .wh.d | d/b=2", "d/ d/b=2"},
		{"d/a=1 d/e/b=1 | d/e/c=2 d/.wh..wh..opq d/f=2", "d/ d/e/ d/e/c=2 d/f=2"},
		{"a=1 | a=2 .wh.a", "a=2"},
		{"d/a=1 | d=2", "d=2"},
		{"d=1 | d/ d/a=2", "d/ d/a=2"},
		{"d/a=1 | d=2 | d/", "d/"},
		// A hard link keeps its contents, whatever becomes of its other name.
		{"a=1 b=>a", "a=1 b=>a"},
		{"a=1 b=>a | a=2", "a=2 b=1"},
		{"a=1 b=>a c=>b | .wh.a", "b=1 c=>b"},
		{"z=1 | b=>./z", "b=1 z=>b"},
		// Links in a path are followed, and lead nowhere but into the image.
		{"usr/bin/ bin->usr/bin | bin/x=1", "bin->usr/bin usr/ usr/bin/ usr/bin/x=1"},
		{"d/up->../../../etc | d/up/passwd=1", "d/ d/up->../../../etc etc/ etc/passwd=1"},
		{"d/abs->/etc | d/abs/passwd=1", "d/ d/abs->/etc etc/ etc/passwd=1"},
		{"../../a=1 /b=2 ./c/../d=3 ./", "a=1 b=2 d=3"},
		{"a=1 dev/sda! | a!", "dev/"},
		{"A=1 a=2 \xff=3", "A=1 a=2 \xff=3"},
	} {
		if got, err := flattened(newFlattener(t.Context(), layersOf(c[0])...)); got != c[1] || err != nil {
			t.Errorf("%q gives %q, %v; want %q", c[0], got, err, c[1])
		}
	}
}

func TestBadLayersAreRefused(t *testing.T) {
	var many []string
	for i := range 1001 {
		many = append(many, fmt.Sprint(i))
	}
	whole := tarOf("a=" + strings.Repeat("x", 2000))
	for why, layer := range map[string][]byte{
		"not a file of the image":  tarOf("a=>/etc/passwd"),
		"hard link":                tarOf("d/", "a=>d"),
		"too many links":           tarOf("a->b", "b->a", "a/x=1"),
		"is not a folder":          tarOf("a=1", "a/b=1"),
		"link to nothing":          tarOf("a->"),
		"name is longer":           tarOf(strings.Repeat("n", 256)),
		"path is longer":           tarOf("a->" + strings.Repeat("n/", 2048)),
		"folders deep":             tarOf(strings.Repeat("d/", 130) + "f"),
		"more than 1000 files":     tarOf(many...),
		"larger than 1 MiB":        gzipped(tarOf("zeros=" + strings.Repeat("\x00", 2<<20))),
		"unpacks to is larger":     gzipped(tarOf(slices.Repeat([]string{".wh.a"}, 3000)...)),
		"unexpected EOF":           whole[:1000],
		"invalid tar header":       bytes.Repeat([]byte("no tar "), 200),
		"xz, and not gzip or zstd": xzipped(t, whole),
	} {
		if _, err := flattened(newFlattener(t.Context(), layer)); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("got %v, and not %q", err, why)
		}
	}
}

func TestDiskHoldsTheFiles(t *testing.T) {
	packer, err := zstd.NewWriter(nil)
	check(t, err)
	long, large := strings.Repeat("far/", 100)+"end", strings.Repeat("0123456789", 30_000)
	f := newFlattener(t.Context(), gzipped(tarOf("d/large="+large, "d/twin=>d/large", "gone=1")), packer.EncodeAll(tarOf("link->"+long, ".wh.gone", "empty"), nil))
	name, out := filepath.Join(t.TempDir(), "disk"), t.TempDir()
	check(t, errors.Join(f.survey(), create(name, f.writeDisk)))
	e2fs(t, "debugfs", "-R", "rdump / "+out, name)
	target, _ := os.Readlink(out + "/link")
	twin, _ := os.ReadFile(out + "/d/twin")
	listed, _ := filepath.Glob(out + "/*")
	if got := strings.ReplaceAll(strings.Join(listed, " "), out+"/", ""); target != long || string(twin) != large || got != "d empty link lost+found sh" {
		t.Errorf("the disk holds %s, a link to %q and a file of %d bytes", got, target, len(twin))
	}
}

// FuzzFlatten wants a disk of all that the survey passes.
func FuzzFlatten(f *testing.F) {
	f.Add("d/a=1 l->d h=>d/a | l/b=2 d/.wh.a | d/.wh..wh..opq x! ../y=3")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "\x00") || strings.Contains(text, "/=") || strings.Contains(text, "/!") || strings.Contains(text, "/->") || strings.Contains(text, "lost+found") {
			return // tarOf cannot write these, and ext4 has that folder
		}
		flat := newFlattener(t.Context(), layersOf(text)...)
		if flat.survey() == nil {
			check(t, create(filepath.Join(t.TempDir(), "disk"), flat.writeDisk))
		}
	})
}

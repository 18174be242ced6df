package image

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ulikunitz/xz"
)

func xzipped(tb testing.TB, data []byte) []byte {
	tb.Helper()
	var out bytes.Buffer
	w, err := xz.WriterConfig{DictCap: 4096}.NewWriter(&out)
	check(tb, err)
	_, _ = w.Write(data)
	check(tb, w.Close())
	return out.Bytes()
}

func kernelOf(arch Arch) string {
	return strings.Repeat("\x00", arches[arch].offset) + arches[arch].magic
}

// debOf returns a small kernel package, whose later entries take the place of earlier ones.
func debOf(tb testing.TB, more ...string) []byte {
	tb.Helper()
	const dir = "./lib/modules/6.0/"
	files := []string{"./boot/vmlinuz-6.0=" + kernelOf(AMD64), dir + "modules.builtin=kernel/fs/ext4/ext4.ko\nkernel/virtio_blk.ko\n"}
	for name, needs := range map[string]string{
		"virtio_net": "net_failover", "net_failover": "failover", "failover": "", "virtio-rng": "", "overlay": "", "nf_tables": "", "nft_tproxy": "nf_tables,failover", "unused": "",
	} {
		files = append(files, dir+name+".ko.xz="+string(xzipped(tb, []byte(program(AMD64, "name="+name+"\x00depends="+needs+"\x00")))))
	}
	deb := []byte("!<arch>\n")
	for _, m := range [][2]string{{"debian-binary", "2.0\n"}, {"control.tar.xz", "odd"}, {"data.tar.xz", string(xzipped(tb, tarOf(append(files, more...)...)))}} {
		deb = fmt.Appendf(deb, "%-48s%-10d`\n%s%s", m[0], len(m[1]), m[1], "\n"[:len(m[1])%2])
	}
	return deb
}

func TestKernelComesWithItsModulesInOrder(t *testing.T) {
	c, _ := newCache(t, nil)
	file := saved(t, debOf(t))
	_, err := c.UseKernel(t.Context(), file)
	check(t, err)
	check(t, os.Remove(file))
	k, err := c.Kernel(t.Context(), Root{})
	check(t, err)
	if kernel, _ := os.ReadFile(k.Path); k.Release != "6.0" || k.Source != file || string(kernel) != kernelOf(AMD64) {
		t.Errorf("got %+v", k)
	}
	name, err := c.Initramfs(t.Context(), k, section([]byte(program(AMD64, "first"))))
	check(t, err)
	archive, _ := os.ReadFile(name)
	got := regexp.MustCompile(`modules/(\d\d-\w+)`).FindAllString(string(archive), -1)
	want := "01-failover 02-net_failover 03-virtio_net 04-virtio_rng 05-overlay 06-nf_tables 07-nft_tproxy"
	if strings.ReplaceAll(strings.Join(got, " "), "modules/", "") != want || !bytes.Contains(archive, []byte("name=overlay")) {
		t.Errorf("the initramfs has %q", got)
	}
	for init, same := range map[string]bool{"first": true, "other": false} {
		if again, err := c.Initramfs(t.Context(), k, section([]byte(program(AMD64, init)))); err != nil || again == name != same {
			t.Errorf("the %s init gives %s, %v", init, again, err)
		}
	}
	for why, init := range map[string]string{"not a program for amd64": program(ARM64, ""), "not a Linux program": "\xcf\xfa\xed\xfe"} {
		_, err := c.Initramfs(t.Context(), k, section([]byte(init)))
		refused(t, err, why)
	}
}

func TestBadKernelsAreRefused(t *testing.T) {
	good := debOf(t)
	for why, deb := range map[string][]byte{
		"not a Debian package":    []byte(kernelOf(AMD64)),
		"cut short":               good[:len(good)-10],
		"not a bzImage for amd64": debOf(t, "./boot/vmlinuz-6.0=junk"),
		"package is for arm64":    debOf(t, "./boot/vmlinuz-6.0="+kernelOf(ARM64)),
		`lacks the module "gone"`: debOf(t, "./usr/lib/modules/6.0/overlay.ko="+program(AMD64, "depends=gone")),
		`read the module "overla`: debOf(t, "./lib/modules/6.0/overlay.ko=junk"),
		"larger than 32 MiB":      debOf(t, "./lib/modules/6.0/overlay.ko.gz="+string(gzipped(make([]byte, maxModule+1)))),
	} {
		c, _ := newCache(t, nil)
		_, err := c.UseKernel(t.Context(), saved(t, deb))
		if refused(t, err, why); len(entries(c, kernels))+len(entries(c, choices)) > 0 {
			t.Errorf("%s: something was kept", why)
		}
	}
	c, _ := newCache(t, nil)
	c.Arch = ARM64
	_, err := c.UseKernel(t.Context(), saved(t, debOf(t, "./boot/vmlinuz-6.0="+string(gzipped([]byte(kernelOf(ARM64)))))))
	refused(t, err, "not an uncompressed Image")
	_, err = c.UseKernel(t.Context(), saved(t, debOf(t, "./boot/vmlinuz-6.0="+kernelOf(ARM64))))
	check(t, err)
}

func serving(data []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	}
}

func TestOnlyThePinnedKernelIsTaken(t *testing.T) {
	for arch, want := range pinned {
		c, n := newCache(t, serving(slices.Concat(debOf(t), make([]byte, want.size))))
		c.Arch = arch
		_, err := c.Kernel(t.Context(), Root{Contents: Contents{Apt: Sources{[]string{"http://mirror.test"}, []string{"http://archive.test"}}}})
		pool := fmt.Sprintf("http://mirror.test/pool/updates/main/l/linux-signed-6.12-%s/linux-image-6.12.122%%2bdeb12-cloud-%[1]s_6.12.122-1~deb12u1_%[1]s.deb", arch)
		if refused(t, err, "and not "+want.sum); !slices.Equal(n.requests, []string{pool, "http://archive.test/file/" + want.sha1}) || len(entries(c, kernels)) > 0 {
			t.Errorf("it asked for %q, and kept %q", n.requests, entries(c, kernels))
		}
	}
}

package image_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/vm/internal/image"
	"github.com/oxpen/oxpen/vm/internal/image/imagetest"
)

// onlyFile answers every request with one file.
type onlyFile string

func (name onlyFile) RoundTrip(req *http.Request) (*http.Response, error) {
	f, err := os.Open(string(name))
	return &http.Response{StatusCode: http.StatusOK, Body: f, Request: req}, err
}

// TestDebiansKernels also checks the pins, for as long as the mirror has those packages.
func TestDebiansKernels(t *testing.T) {
	for _, arch := range []image.Arch{image.AMD64, image.ARM64} {
		deb, _ := imagetest.Files(t, arch)
		c := &image.Cache{Dir: t.TempDir(), Arch: arch, Transport: onlyFile(deb)}
		k, notPinned := c.Kernel(t.Context(), image.Root{Contents: image.Contents{Apt: image.Sources{Mirrors: []string{"http://mirror.test"}}}})
		if notPinned != nil {
			var err error
			if k, err = c.UseKernel(t.Context(), deb); err != nil {
				t.Fatal(err)
			}
		}
		if pinned := strings.HasPrefix(k.Release, image.PinnedRelease+"-"); pinned != (notPinned == nil) || !strings.HasSuffix(k.Release, "-cloud-"+string(arch)) {
			t.Errorf("the download of %s gives %v", k.Release, notPinned)
		}
	}
}

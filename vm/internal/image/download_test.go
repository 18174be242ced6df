package image

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const address = "https://files.test/file/kernel"

func fetch(ctx context.Context, c *Cache, deb []byte) error {
	_, err := c.downloadKernel(ctx, pin{"kernel", sumOf(deb), int64(len(deb))}, Sources{Archives: []string{"https://files.test"}})
	return err
}

// unhurried runs a test with a clock that skips every wait.
func unhurried(f func(*testing.T)) func(*testing.T) {
	return func(t *testing.T) {
		t.Helper()
		synctest.Test(t, f)
	}
}

func TestDownloads(t *testing.T) {
	deb := debOf(t)
	t.Run("goes on after a break, and is not repeated", unhurried(func(t *testing.T) {
		t.Helper()
		c, n := newCache(t, serving(deb))
		n.cutAfter = len(deb)/2 + 1
		var last Progress
		c.Progress = func(p Progress) {
			if strings.HasPrefix(p.Step, "downloading") {
				last = p
			}
		}
		check(t, fetch(t.Context(), c, deb))
		check(t, fetch(t.Context(), c, deb))
		if want := []string{address, fmt.Sprintf("%s bytes=%d-", address, n.cutAfter)}; !slices.Equal(n.requests, want) || len(entries(c, downloads)) > 0 {
			t.Errorf("it asked for %q, and left %q", n.requests, entries(c, downloads))
		} else if last.Done != int64(len(deb)) || last.Total != last.Done {
			t.Errorf("the last progress was %+v", last)
		}
	}))
	t.Run("goes on in a later run", unhurried(func(t *testing.T) {
		t.Helper()
		c, n := newCache(t, nil)
		n.cutAfter, n.Handler = 100, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			serving(deb)(w, r)
			n.Handler = nil
		})
		refused(t, fetch(t.Context(), c, deb), "the network is down")
		n.cutAfter, n.Handler, n.requests = 0, serving(deb), nil
		if check(t, fetch(t.Context(), c, deb)); !slices.Equal(n.requests, []string{address + " bytes=100-"}) {
			t.Errorf("it asked for %q", n.requests)
		}
	}))
	whole := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(deb) })
	for name, old := range map[string]struct {
		part   []byte
		server http.Handler
	}{
		"starts anew if the old part is wrong":    {[]byte("junk"), serving(deb)},
		"starts anew if the old part is too long": {append(slices.Clone(deb), 0), serving(deb)},
		"starts anew if the server has no ranges": {deb[:50], whole},
	} {
		t.Run(name, unhurried(func(t *testing.T) {
			t.Helper()
			c, _ := newCache(t, old.server)
			check(t, os.MkdirAll(c.path(downloads, ""), 0o700))
			check(t, os.WriteFile(c.path(downloads, sumOf(deb)), old.part, 0o600))
			check(t, fetch(t.Context(), c, deb))
		}))
	}
	t.Run("gives up on a server that always breaks at the same place", unhurried(func(t *testing.T) {
		t.Helper()
		c, n := newCache(t, whole)
		n.cutAfter = 100
		refused(t, fetch(t.Context(), c, deb), "broke off")
	}))
	t.Run("gives up on a silent server", unhurried(func(t *testing.T) {
		t.Helper()
		c, n := newCache(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
		if refused(t, fetch(t.Context(), c, deb), "nothing for a minute"); len(n.requests) != maxTries {
			t.Errorf("it asked for %q", n.requests)
		}
	}))
	for status, tries := range map[int]int{http.StatusNotFound: 1, http.StatusForbidden: 1, http.StatusServiceUnavailable: maxTries} {
		t.Run(fmt.Sprint(status), unhurried(func(t *testing.T) {
			t.Helper()
			c, n := newCache(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
			if refused(t, fetch(t.Context(), c, deb), fmt.Sprint("files.test answered ", status)); len(n.requests) != tries {
				t.Errorf("it asked for %q", n.requests)
			}
		}))
	}
}

func TestRedirectsStayPublic(t *testing.T) {
	deb := debOf(t)
	for host, followed := range map[string]bool{
		"cdn.test": true, "127.0.0.1:8080": false, "[::1]": false, "[::ffff:10.0.0.1]": false, "10.0.0.1": false, "169.254.1.1": false, "0.0.0.0": false, "LOCALHOST.": false,
	} {
		c, n := newCache(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.String() == address {
				http.Redirect(w, r, "http://"+host+"/", http.StatusFound)
			} else {
				serving(deb)(w, r)
			}
		}))
		if err := fetch(t.Context(), c, deb); err == nil != followed || len(n.requests) > 1 != followed {
			t.Errorf("%s: %v, after %q", host, err, n.requests)
		}
	}
}

func TestManyAtOnceDownloadOnce(t *testing.T) {
	deb := debOf(t)
	c, n := newCache(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(50 * time.Millisecond)
		serving(deb)(w, r)
	}))
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			if err := fetch(t.Context(), &Cache{Dir: c.Dir, Arch: c.Arch, Transport: n}, deb); err != nil {
				t.Error(err)
			}
		})
	}
	if all.Wait(); len(n.requests) != 1 || len(entries(c, kernels)) != 1 {
		t.Errorf("they asked for %q, and made %q", n.requests, entries(c, kernels))
	}
}

package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oxpen/oxpen/internal/text"
)

// A blob is a file on a server, known by its size and SHA-256.
type blob struct {
	url, sum string
	size     int64
}

const (
	atOnce       = 3 // downloads
	maxTries     = 3 // in a row that bring nothing new
	maxRedirects = 10
	maxSilence   = time.Minute
)

func (c *Cache) transport() http.RoundTripper {
	if c.Transport != nil {
		return c.Transport
	}
	t := http.DefaultTransport.(*http.Transport).Clone()
	if t.ResponseHeaderTimeout = maxSilence; c.Proxy != nil {
		t.Proxy = func(req *http.Request) (*url.URL, error) { return c.Proxy(req.URL) }
	}
	return t
}

// withBlobs downloads blobs and calls use with them. What has arrived is kept for the next try until use has had it.
func (c *Cache) withBlobs(ctx context.Context, step string, via http.RoundTripper, blobs []blob, use func([]*io.SectionReader) error) error {
	all := map[string]*download{}
	var mu sync.Mutex
	var done, total int64
	for _, b := range blobs {
		if all[b.sum] != nil {
			continue
		}
		total += b.size
		var counted int64
		all[b.sum] = &download{blob: b, client: &http.Client{Transport: via, CheckRedirect: checkRedirect}, tell: func(have int64) {
			mu.Lock()
			defer mu.Unlock()
			done, counted = done+have-counted, have
			c.report(step+" ("+text.Size(total)+")", done, total)
		}}
	}
	g, fetching := errgroup.WithContext(ctx)
	g.SetLimit(atOnce)
	for _, d := range all {
		defer func() { d.file.Close() }()
		g.Go(func() error {
			lock, err := c.lock(fetching, downloads, d.sum)
			if err != nil {
				return err
			}
			defer lock.Close()
			if d.file, err = os.OpenFile(c.path(downloads, d.sum), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
				return err
			}
			return d.complete(fetching)
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	var files []*io.SectionReader
	for _, b := range blobs {
		files = append(files, io.NewSectionReader(all[b.sum].file, 0, b.size))
	}
	err := use(files)
	if err == nil {
		for _, d := range all {
			_ = os.Remove(d.file.Name()) // pruning takes what is left
		}
	}
	return err
}

// checkRedirect keeps a server from aiming a request at this machine, or at a private address.
func checkRedirect(req *http.Request, via []*http.Request) error {
	host := strings.TrimSuffix(strings.ToLower(req.URL.Hostname()), ".")
	addr, err := netip.ParseAddr(host)
	switch near := err == nil && (!addr.IsGlobalUnicast() || addr.IsPrivate()) || strings.HasSuffix("."+host, ".localhost"); {
	case len(via) > maxRedirects:
		return finalError{errors.New("the server redirects without end")}
	case near && req.URL.Hostname() != via[0].URL.Hostname():
		return finalError{fmt.Errorf("the server redirects to %s, which is not a public address", host)}
	}
	return nil
}

// A finalError would come again at the next try.
type finalError struct{ error }

type download struct {
	blob
	client *http.Client
	file   *os.File
	tell   func(have int64)
}

// complete adds what the file lacks, and checks all of it.
func (d *download) complete(ctx context.Context) error {
	had, err := d.file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	d.tell(min(had, d.size))
	for have, most, tries := had, had, 0; have < d.size; {
		failure := d.resume(ctx, have)
		if have, err = d.file.Seek(0, io.SeekEnd); err != nil {
			return err
		} else if tries++; have > most {
			most, tries = have, 0
		}
		if _, final := errors.AsType[finalError](failure); failure != nil && (final || tries == maxTries) {
			return failure
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Duration(tries) * 500 * time.Millisecond):
		}
	}
	sum, err := sha256Of(io.NewSectionReader(d.file, 0, d.size+1))
	if err != nil || sum == d.sum {
		return err
	} else if err := d.file.Truncate(0); err != nil {
		return err
	} else if had > 0 {
		return d.complete(ctx) // the fault may lie in the old part
	}
	return fmt.Errorf("what arrived has the SHA-256 %s, and not %s", sum, d.sum)
}

// resume makes one request. It returns nil only once the file has its size.
func (d *download) resume(ctx context.Context, have int64) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(maxSilence, func() { cancel(errors.New("the server has sent nothing for a minute")) })
	defer silence.Stop()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, d.url, nil)
	if err != nil {
		return finalError{err}
	}
	if req.Header.Set("Accept-Encoding", "identity"); have > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", have))
	}
	resp, err := d.client.Do(req)
	if err != nil {
		return cmp.Or(context.Cause(ctx), errors.Unwrap(err)) // without the URL, which may be a signed one
	}
	defer resp.Body.Close()
	switch answered := fmt.Errorf("%s answered %d %s", resp.Request.URL.Host, resp.StatusCode, http.StatusText(resp.StatusCode)); {
	case resp.StatusCode == http.StatusPartialContent && strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", have)):
	case resp.StatusCode == http.StatusOK:
		if have = 0; d.file.Truncate(0) != nil {
			return finalError{errors.New("cannot empty " + d.file.Name())}
		}
	case resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusTooManyRequests:
		return answered
	default:
		return finalError{answered}
	}
	m := meter{ctx: ctx, done: have, limit: d.size, tell: func(have int64) {
		silence.Reset(maxSilence)
		d.tell(have)
	}}
	_, err = io.CopyN(d.file, m.reader(resp.Body), d.size-have)
	if _, local := errors.AsType[*os.PathError](err); local {
		return finalError{err}
	} else if err != nil {
		return fmt.Errorf("the download broke off: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

package policyfile

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/policy"
)

const (
	fetchTimeout = 30 * time.Second
	maxRedirects = 5
)

// splitPin also drops the query, which may hold a token, from the name.
func splitPin(pinned string) (name, sum string) {
	address, sum, _ := strings.Cut(pinned, "#sha256=")
	name, _, _ = strings.Cut(address, "?")
	return name, sum
}

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (r Reader) cacheOf(sum string) string { return filepath.Join(r.State, "policies", sum) }

func (r Reader) cached(sum string) ([]byte, bool) {
	data, err := os.ReadFile(r.cacheOf(sum))
	return data, err == nil && hashOf(data) == sum
}

// fetch returns only what has the pinned hash.
func (r Reader) fetch(ctx context.Context, pinned string) ([]byte, error) {
	name, sum := splitPin(pinned)
	data, err := download(ctx, pinned)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot fetch %s: %w", name, err), "check the URL, and that this machine is online; once fetched, the file is kept")
	} else if got := hashOf(data); got != sum {
		return nil, hint.With(fmt.Errorf("%s is not the file that was pinned: its SHA-256 is %s", name, got), "read what it holds now, and only then change the hash")
	}
	// Without a cache, as in a job with no home, it is only fetched again.
	if os.MkdirAll(filepath.Dir(r.cacheOf(sum)), 0o700) == nil {
		_ = disk.Replace(r.cacheOf(sum), data, 0o600)
	}
	return data, nil
}

func download(ctx context.Context, address string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Control: func(_, address string, _ syscall.RawConn) error { return mayDial(address) }}
	client := http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext, DisableKeepAlives: true},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if next.URL.Scheme != "https" || len(via) > maxRedirects {
				return fmt.Errorf("it redirects away from https, or more than %d times", maxRedirects)
			}
			return nil
		},
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answers %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxSize))
	if len(data) == maxSize {
		return nil, errors.New("a policy file may hold 1 MB at most")
	}
	return data, err
}

// mayDial refuses the addresses that no rule can allow. A company's own server may have a private one.
func mayDial(address string) error {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	if d := policy.Merge().Decide(policy.AddrHost(to.Addr()), to.Port()); d.Verdict == policy.Deny {
		return errors.New(d.Reason)
	}
	return nil
}

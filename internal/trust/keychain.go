package trust

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// systemKeychain is where an administrator or a device profile puts a company's roots. Apple's own are in a file too.
	systemKeychain  = "/Library/Keychains/System.keychain"
	keychainTimeout = 5 * time.Second
)

// keychainRoots returns the roots that a Mac trusts and keeps in no file.
var keychainRoots = sync.OnceValue(func() [][]byte {
	if runtime.GOOS != "darwin" {
		return nil
	}
	return trustedIn("/usr/bin/security", systemKeychain)
})

// trustedIn asks about each authority, since a keychain also holds those that are not trusted. Any doubt leaves one out.
func trustedIn(security, keychain string) (roots [][]byte) {
	ctx, cancel := context.WithTimeout(context.Background(), keychainTimeout)
	defer cancel()
	listed, _ := exec.CommandContext(ctx, security, "find-certificate", "-a", "-p", keychain).Output() // then there are none
	for block, rest := pem.Decode(listed); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil && certificate.IsCA {
			roots = append(roots, block.Bytes)
		}
	}
	var asking errgroup.Group
	asking.SetLimit(8)
	for i, der := range roots {
		asking.Go(func() error {
			if !trusted(ctx, security, der) {
				roots[i] = nil
			}
			return nil
		})
	}
	_ = asking.Wait() // none fails
	return slices.DeleteFunc(roots, func(der []byte) bool { return der == nil })
}

func trusted(ctx context.Context, security string, der []byte) bool {
	f, err := os.CreateTemp("", "oxpen-root-")
	if err != nil {
		return false
	}
	defer os.Remove(f.Name()) //nolint:errcheck // it holds nothing private
	defer f.Close()
	// As an authority for TLS, and with no use of the network.
	return pem.Encode(f, &pem.Block{Type: "CERTIFICATE", Bytes: der}) == nil &&
		exec.CommandContext(ctx, security, "verify-cert", "-c", f.Name(), "-l", "-p", "ssl", "-L", "-R", "offline").Run() == nil
}

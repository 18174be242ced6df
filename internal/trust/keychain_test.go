package trust

import (
	"bytes"
	"encoding/pem"
	"errors"
	"os"
	"slices"
	"testing"
)

func TestOnlyTrustedAuthoritiesLeaveTheKeychain(t *testing.T) {
	company, err := New("company")
	stranger, errStranger := New("stranger")
	if err = errors.Join(err, errStranger); err != nil {
		t.Fatal(err)
	}
	leaf, err := company.Leaf("server.test")
	encode := func(der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}) }
	dir, refused := t.TempDir(), encode(stranger.certificate.Raw)
	const security = `#!/bin/sh
case $1 in
find-certificate) cat "$4" ;;
verify-cert) test -s "$3" && ! cmp -s "$3" "${0%/*}/refused" ;;
esac`
	if err := errors.Join(err, os.WriteFile(dir+"/security", []byte(security), 0o700), os.WriteFile(dir+"/refused", refused, 0o600),
		os.WriteFile(dir+"/keychain", slices.Concat(refused, encode([]byte("damaged")), encode(leaf.Certificate[0]), encode(company.certificate.Raw)), 0o600)); err != nil {
		t.Fatal(err)
	}
	if roots := trustedIn(dir+"/security", dir+"/keychain"); len(roots) != 1 || !bytes.Equal(roots[0], company.certificate.Raw) {
		t.Errorf("got %d roots, want the company's alone", len(roots))
	}
	if roots := trustedIn(dir+"/missing", dir+"/keychain"); len(roots) != 0 {
		t.Errorf("got %d roots with no program to ask", len(roots))
	}
}

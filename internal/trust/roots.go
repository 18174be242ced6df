package trust

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // Java's format has it
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// Variables name a file of certificates, each for some tools.
var Variables = []string{
	"SSL_CERT_FILE", "NIX_SSL_CERT_FILE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
	"CARGO_HTTP_CAINFO", "PIP_CERT", "AWS_CA_BUNDLE", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
}

// existing resolves the names that are files, once each.
func existing(names ...string) (files []string) {
	for _, name := range names {
		if file, err := filepath.EvalSymlinks(name); err == nil && filepath.IsAbs(file) && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files
}

// SystemBundles lists the files in which this machine keeps its roots.
func SystemBundles() []string {
	return existing("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem")
}

// JavaStores lists those of Java.
func JavaStores() []string {
	names := []string{"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts", os.Getenv("JAVA_HOME") + "/lib/security/cacerts"}
	java, _ := exec.LookPath("java") // there may be none
	for _, program := range existing(java) {
		names = append(names, filepath.Join(program, "../../lib/security/cacerts"))
	}
	return existing(names...)
}

// hostRoots returns the certificates that the user's own tools trust. It leaves out any key that lies beside one.
func hostRoots() (certificates [][]byte) {
	names := SystemBundles()
	for _, variable := range Variables {
		names = append(names, os.Getenv(variable))
	}
	seen := map[string]bool{}
	for _, name := range existing(names...) {
		data, _ := os.ReadFile(name) // the user's tools cannot use it either
		for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "CERTIFICATE" && !seen[string(block.Bytes)] {
				certificates, seen[string(block.Bytes)] = append(certificates, block.Bytes), true
			}
		}
	}
	return certificates
}

// HostPool returns the roots by which servers are verified. On macOS the system verifies first, by its keychains.
func HostPool() *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	for _, der := range hostRoots() {
		if certificate, err := x509.ParseCertificate(der); err == nil {
			pool.AddCert(certificate)
		}
	}
	return pool
}

// Bundles returns the host's roots and the authority, as PEM and as a key store of Java's.
func (a *Authority) Bundles() (bundle, keyStore []byte) {
	certificates := slices.Concat(hostRoots(), keychainRoots(), [][]byte{a.certificate.Raw})
	var out bytes.Buffer
	// JKS is the one format that every Java reads without a password.
	const magic, version, trusted = 0xfeedfeed, 2, 2
	number := binary.BigEndian
	sized := func(data []byte, s string) []byte { return append(number.AppendUint16(data, uint16(len(s))), s...) }
	keyStore = number.AppendUint32(number.AppendUint32(number.AppendUint32(nil, magic), version), uint32(len(certificates)))
	for i, der := range certificates {
		_ = pem.Encode(&out, &pem.Block{Type: "CERTIFICATE", Bytes: der}) // it writes to memory
		keyStore = number.AppendUint64(sized(number.AppendUint32(keyStore, trusted), fmt.Sprint("root", i)), 0)
		keyStore = append(number.AppendUint32(sized(keyStore, "X.509"), uint32(len(der))), der...)
	}
	// The check is over the usual password in UTF-16, a fixed phrase, and the entries.
	sum := sha1.Sum(slices.Concat([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"), keyStore)) //nolint:gosec // see the import
	return out.Bytes(), append(keyStore, sum[:]...)
}

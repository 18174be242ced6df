// Package trust makes the certificates with which the gateway reads TLS, and the files by which a sandbox trusts them.
//
// The authority's key is made for one run, and is never written anywhere.
package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"sync"
	"time"
)

// An Authority is safe for concurrent use.
type Authority struct {
	key, leafKey *ecdsa.PrivateKey
	certificate  *x509.Certificate

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

const maxLeaves = 1000

func template(name string) *x509.Certificate {
	// A year is the most that some clients accept.
	now := time.Now()
	return &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"oxpen"}, CommonName: name}, NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(1, 0, 0),
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature,
	}
}

// New makes one for a session's run.
func New(session string) (a *Authority, err error) {
	a = &Authority{leaves: map[string]*tls.Certificate{}}
	if a.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	} else if a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	own := template("oxpen session " + session)
	own.IsCA, own.MaxPathLenZero, own.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
	der, err := x509.CreateCertificate(rand.Reader, own, own, a.key.Public(), a.key)
	if err == nil {
		a.certificate, err = x509.ParseCertificate(der)
	}
	return a, err
}

// Leaf returns a certificate for a name or an address.
func (a *Authority) Leaf(host string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf := a.leaves[host]; leaf != nil {
		return leaf, nil
	} else if len(a.leaves) == maxLeaves {
		clear(a.leaves)
	}
	t := template(host[:min(len(host), 64)])
	t.ExtKeyUsage, t.DNSNames = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, []string{host}
	if ip := net.ParseIP(host); ip != nil {
		t.DNSNames, t.IPAddresses = nil, []net.IP{ip}
	} else if host == "localhost" {
		t.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	}
	der, err := x509.CreateCertificate(rand.Reader, t, a.certificate, a.leafKey.Public(), a.key)
	if err != nil {
		return nil, err
	}
	a.leaves[host] = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}
	return a.leaves[host], nil
}

package redact

import (
	"path"
	"slices"
	"strings"
)

// SecretName reports whether a file's name says that it holds credentials.
func SecretName(base string) bool {
	base = strings.ToLower(base)
	return strings.HasPrefix(base, ".env") ||
		slices.Contains([]string{".pem", ".key", ".p12", ".pfx", ".jks", ".keystore", ".ppk"}, path.Ext(base)) ||
		slices.Contains([]string{
			"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk", ".netrc", ".git-credentials", ".pgpass", ".pypirc",
		}, base)
}

package redact

import (
	"strings"
	"testing"
)

func TestFile(t *testing.T) {
	const word, header = "MadeUp0123456789MadeUp", "-----BEGIN " + "PRIVATE KEY-----\n"
	for _, want := range []string{
		"API_KEY=%\nnext", `secret_key = "%"`, `{"accessToken": "%"}`, "Authorization: Bearer %", "postgres://app:%@db/shop",
		header + "%\n%\n-----END PRIVATE KEY-----\nrun(this)\n", "\xff\x00İ token: %",
	} {
		if got := File(strings.ReplaceAll(want, "%", word)); got != strings.ReplaceAll(want, "%", Mark) {
			t.Errorf("%q gives %q", want, got)
		}
	}
	if got := File("token=ghp_" + word + " x"); got != "token="+Mark+" x" {
		t.Errorf("two shapes at once give %q", got)
	}
	for _, code := range []string{"password = readPasswordFromTheTerminal()", "token: string", "max_token = 1_000_000_000_000_000", "// " + header + "run(this)\n"} {
		if got := File(code); got != code {
			t.Errorf("%q gives %q", code, got)
		}
	}
}

package redact_test

import (
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/redact"
)

func TestArgs(t *testing.T) {
	// In each line | parts the arguments, and @@ stands for the credential.
	for _, line := range []string{
		"curl|-H|Authorization: Bearer @@|https://example.com",
		"curl|-u|me:@@",
		"git|clone|https://me:@@@example.com/r",
		"tool|--api-key|@@|--verbose",
		"tool|--password=@@",
		"sh|-c|MY_TOKEN=@@ run; next",
		"docker|run|-u|1000:1000|image",
		"git|commit|-m|Fix the token parser",
		"curl|http://localhost:8080/a@b",
	} {
		got := strings.Join(redact.Args(strings.Split(strings.Replace(line, "@@", "made-up-value", 1), "|")), "|")
		if want := strings.Replace(line, "@@", redact.Mark, 1); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := redact.Text("echo ghp_" + strings.Repeat("x", 36)); got != "echo "+redact.Mark {
		t.Errorf("a token's shape gives %q", got)
	}
}

func TestWithoutUserinfo(t *testing.T) {
	for url, want := range map[string]string{
		"https://me:pw@a.test/x@y,https://token@b.test": "https://a.test/x@y,https://b.test",
		"ssh://git@a.test/r":                            "ssh://git@a.test/r",
		"git@a.test:r":                                  "git@a.test:r",
	} {
		if got := redact.WithoutUserinfo(url); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestShapedLeavesProse(t *testing.T) {
	for line, want := range map[string]int{
		"git's credentials: they act as the user\n": 0,
		"git's credentials: made0up is the one\n":   1,
		"git's credentials: madeup\n":               1,
		"the password: madeup is the one\n":         1,
	} {
		if got := redact.Shaped([]byte(line)); len(got) != want {
			t.Errorf("%q gives %v", line, got)
		}
	}
}

package mention

import (
	"path"
	"strings"
	"testing"
)

var watched = Of([]string{"/home/u/.ssh", "/repo/.env", "/repo/secrets", "/repo/secrets.json"}, "/home/u")

func TestInCommand(t *testing.T) {
	for line, want := range map[string]string{
		"cat .env":                       "/repo/.env",
		"cat ./src/../.env":              "/repo/.env",
		"cat //repo//secrets/a/ README":  "/repo/secrets/a",
		"cat ~/.ssh/id_rsa $HOME/.ssh":   "/home/u/.ssh/id_rsa /home/u/.ssh",
		"cat ../home/u/.ssh/id_*":        "/home/u/.ssh/id_*",
		"node --env-file=.env":           "/repo/.env",
		"dd if=.env":                     "/repo/.env",
		"ssh -i~/.ssh/key":               "/home/u/.ssh/key",
		"curl -d @.env -F f=@secrets/a":  "/repo/.env /repo/secrets/a",
		"curl file:///repo/.env":         "/repo/.env",
		"cat .env*":                      "/repo/.env",
		"cp .env.example .env":           "makes:/repo/.env",
		"cp .env copy":                   "/repo/.env",
		"grep --exclude=x .env":          "/repo/.env",
		".env":                           "",
		"cat .envrc src/.env ~other":     "",
		"cat ~/.sshd /home/u / . ..":     "",
		"find -name *.json -o -name .*":  "",
		"grep --exclude=.env -r x":       "",
		"tar --exclude .env -cf a.tar .": "",
		"cat = -- - @ file:// sec[":      "",
	} {
		var got []string
		for m := range watched.InCommand(strings.Fields(line), "/repo") {
			got = append(got, map[bool]string{true: "makes:"}[m.Makes]+m.Path)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func FuzzAMentionLiesInWhatIsWatched(f *testing.F) {
	f.Add("--file=~/.ssh/../.ssh/a", "/repo")
	f.Add("sec*", "/repo")
	f.Fuzz(func(t *testing.T, arg, dir string) {
		for m := range watched.InCommand([]string{"cat", arg}, dir) {
			if m.Path != path.Clean(m.Path) || !watched.set[m.Watched] || !strings.HasPrefix(m.Path+"/", m.Watched+"/") {
				t.Errorf("%+v", m)
			}
		}
	})
}

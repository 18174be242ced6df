// Package docs_test holds the manual to the code.
package docs_test

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var repository = os.DirFS("..")

var (
	fenced  = regexp.MustCompile("(?ms)^```.*?^```")
	code    = regexp.MustCompile("`([^`\n]+)`")
	link    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)`)
)

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := fs.ReadFile(repository, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// files lists the repository's files with that ending.
func files(t *testing.T, ending string) (names []string) {
	t.Helper()
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if strings.HasSuffix(name, ending) {
			names = append(names, name)
		}
		return err
	})
	if err != nil || len(names) == 0 {
		t.Fatalf("no file ends in %s: %v", ending, err)
	}
	return names
}

func pages(t *testing.T) []string {
	t.Helper()
	return slices.DeleteFunc(files(t, ".md"), func(name string) bool { return path.Dir(name) != "." && path.Dir(name) != "docs" })
}

// found lists what the pattern's group matches.
func found(pattern *regexp.Regexp, text string) (list []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		list = append(list, match[1])
	}
	return list
}

// column gives the code spans beneath each table's heading of that name, a list for each row.
func column(t *testing.T, page, name string) (rows [][]string) {
	t.Helper()
	at := -1
	for line := range strings.Lines(read(t, page)) {
		switch cells := strings.Split(line, "|"); {
		case !strings.HasPrefix(line, "| "):
			if !strings.HasPrefix(line, "|-") {
				at = -1
			}
		case at < 0:
			at = slices.Index(cells, " "+name+" ")
		default:
			rows = append(rows, found(code, cells[at]))
		}
	}
	if len(rows) == 0 {
		t.Fatalf("%s has no column %q", page, name)
	}
	return rows
}

// anchors are made as GitHub makes them.
func anchors(page string) (list []string) {
	dropped := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, title := range found(heading, fenced.ReplaceAllString(page, "")) {
		list = append(list, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(title), ""), " ", "-"))
	}
	return list
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, target := range found(link, code.ReplaceAllString(fenced.ReplaceAllString(read(t, page), ""), "")) {
			if strings.HasPrefix(target, "https://") {
				continue
			}
			file, anchor, _ := strings.Cut(target, "#")
			name := page
			if file != "" {
				name = path.Join(path.Dir(page), file)
			}
			if _, err := fs.Stat(repository, name); err != nil {
				t.Errorf("%s links to %s, which is not there", page, target)
			} else if anchor != "" && !slices.Contains(anchors(read(t, name)), anchor) {
				t.Errorf("%s links to %s, which has no such heading", page, target)
			}
		}
	}
}

func TestReadmeLinksToEveryPage(t *testing.T) {
	linked := found(link, read(t, "README.md"))
	for _, page := range pages(t) {
		if strings.HasPrefix(page, "docs/") && !slices.Contains(linked, page) {
			t.Errorf("add %s to the README's table", page)
		}
	}
}

func TestNamedTestsExist(t *testing.T) {
	exists := map[string]bool{}
	declared := regexp.MustCompile(`(?m)^func ((?:Test|Fuzz)\w+)\(`)
	for _, name := range files(t, "_test.go") {
		for _, test := range found(declared, read(t, name)) {
			exists[test] = true
		}
	}
	for _, name := range files(t, ".txtar") {
		exists[strings.TrimSuffix(strings.TrimPrefix(name, "e2e/testdata/"), ".txtar")] = true
	}
	check := func(page string, names []string) {
		for _, name := range names {
			if !exists[name] {
				t.Errorf("%s names the test %s, which is not there", page, name)
			}
		}
	}
	for i, names := range column(t, "docs/security.md", "Test") {
		if check("docs/security.md", names); len(names) == 0 {
			t.Errorf("the promise in row %d names no test", i+1)
		}
	}
	check("docs/toolchains.md", slices.Concat(column(t, "docs/toolchains.md", "Script")...))
	mentioned := regexp.MustCompile("`((?:Test|Fuzz)[A-Z]\\w+)`")
	for _, page := range pages(t) {
		check(page, found(mentioned, read(t, page)))
	}
}

// literals lists the strings in a Go file, so that a comment cannot stand in for a message.
func literals(source string) (list []string) {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(source)), []byte(source), nil, 0)
	for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
		if value, err := strconv.Unquote(text); kind == token.STRING && err == nil {
			list = append(list, value)
		}
	}
	return list
}

func TestQuotedMessagesAreInTheSource(t *testing.T) {
	var all []string
	for _, name := range files(t, ".go") {
		if !strings.HasSuffix(name, "_test.go") {
			all = append(all, literals(read(t, name))...)
		}
	}
	for _, message := range slices.Concat(column(t, "docs/troubleshooting.md", "Message")...) {
		pattern := regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(message), "…", ".*"))
		if !slices.ContainsFunc(all, pattern.MatchString) {
			t.Errorf("oxpen no longer says %q", message)
		}
	}
}

func TestDependenciesAreThoseOfGoMod(t *testing.T) {
	listed := slices.Concat(column(t, "docs/dependencies.md", "Module")...)
	// CI keeps go.mod tidy, so a line with no comment is a module that our code imports.
	mod := read(t, "go.mod")
	for _, module := range found(regexp.MustCompile(`(?m)^\t(\S+) v\S+$`), mod) {
		if !slices.Contains(listed, module) {
			t.Errorf("give the job of %s in docs/dependencies.md", module)
		}
	}
	for _, module := range listed {
		if !strings.Contains(mod, "\t"+module+" v") {
			t.Errorf("go.mod does not require %s", module)
		}
	}
}

// TestReadme in e2e runs the README's other commands.
func TestReadmeInstalls(t *testing.T) {
	commands := found(regexp.MustCompile(`(?m)^([^#\n]*go install [^#\n]*)`), read(t, "README.md"))
	if len(commands) != 1 {
		t.Fatalf("the README installs by %q", commands)
	}
	cmd := exec.Command("sh", "-ec", commands[0]+"\n\"$GOBIN/oxpen\" version")
	cmd.Dir, cmd.Env = "..", append(os.Environ(), "GOBIN="+t.TempDir())
	if out, err := cmd.CombinedOutput(); err != nil || !regexp.MustCompile(`(?m)^oxpen \S`).Match(out) {
		t.Errorf("%v: %s", err, out)
	}
}

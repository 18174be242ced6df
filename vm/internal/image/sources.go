package image

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Limits on what is taken from one configuration of apt.
const (
	maxSourceFiles = 32
	maxSourceFile  = 64 << 10
	maxMirrors     = 8
	maxArchives    = 2
)

// Sources are the servers that a configuration of apt names, each with no slash at its end.
type Sources struct {
	Mirrors  []string
	Archives []string // which keep every file by its SHA-1, also once the mirrors have dropped it
}

// parseSources takes files in both forms of sources.list(5).
func parseSources(files []string) (s Sources) {
	plain := regexp.MustCompile(`^https?://[\w.:\[\]-]{1,255}(/[\w.~+/-]{0,255})?$`)
	add := func(list *[]string, address string) {
		address = strings.TrimRight(address, "/")
		if _, err := url.Parse(address); err == nil && plain.MatchString(address) && !slices.Contains(*list, address) {
			*list = append(*list, address)
		}
	}
	// Debian's images note in a comment which archive they were built from.
	archive := regexp.MustCompile(`(?m)^#.*?(https?://[^/\s]+)/archive/[\w-]+/\d{8}T\d{6}Z`)
	oneLine := regexp.MustCompile(`(?m)^[ \t]*deb[ \t]+(?:\[[^\]\n]*\][ \t]*)?(\S+)`)
	uris := regexp.MustCompile(`(?mi)^URIs:(.*(?:\n[ \t].*)*)`)
	disabled := regexp.MustCompile(`(?mi)^Enabled:[ \t]*no\b`)
	for _, file := range files {
		for stanza := range strings.SplitSeq(strings.ReplaceAll(file, "\r", ""), "\n\n") {
			if disabled.MatchString(stanza) {
				continue
			}
			for _, found := range archive.FindAllStringSubmatch(stanza, -1) {
				add(&s.Archives, found[1])
			}
			for _, found := range append(oneLine.FindAllStringSubmatch(stanza, -1), uris.FindAllStringSubmatch(stanza, -1)...) {
				for address := range strings.FieldsSeq(found[1]) {
					add(&s.Mirrors, address)
				}
			}
		}
	}
	// The pinned kernel is a security update, so those mirrors are the likeliest to have it.
	slices.SortStableFunc(s.Mirrors, func(a, b string) int {
		return cmp.Compare(strings.Count(b, "security"), strings.Count(a, "security"))
	})
	return Sources{s.Mirrors[:min(len(s.Mirrors), maxMirrors)], s.Archives[:min(len(s.Archives), maxArchives)]}
}

// sourceFiles returns the files that apt reads, relative to its folder, given the names in sources.list.d.
func sourceFiles(parts []string) []string {
	files := []string{"sources.list"}
	for _, name := range parts {
		if ext := filepath.Ext(name); (ext == ".list" || ext == ".sources") && len(files) < maxSourceFiles {
			files = append(files, "sources.list.d/"+name)
		}
	}
	return files
}

func (c *Cache) hostSources() Sources {
	if c.HostApt == "" {
		return Sources{}
	}
	var parts, files []string
	listed, _ := os.ReadDir(filepath.Join(c.HostApt, "sources.list.d")) // many hosts have no apt
	for _, part := range listed {
		parts = append(parts, part.Name())
	}
	for _, name := range sourceFiles(parts) {
		if content, f, err := openFile(filepath.Join(c.HostApt, name), maxSourceFile); err == nil {
			data, _ := io.ReadAll(content) // what was read may be enough
			files = append(files, string(data))
			f.Close()
		}
	}
	return parseSources(files)
}

// watchSources returns a function that gives the image's sources, once its disk has been written.
func (t *tree) watchSources() func() Sources {
	var parts []string
	if dir, err := t.folder("/etc/apt/sources.list.d", onlyLook); err == nil {
		parts = slices.Sorted(maps.Keys(dir.children))
	}
	var watched []*inode
	for _, name := range sourceFiles(parts) {
		if node, err := t.linkTarget("/etc/apt/" + name); err == nil && node.header.Size <= maxSourceFile {
			node.copied, watched = new(bytes.Buffer), append(watched, node)
		}
	}
	return func() Sources {
		var files []string
		for _, node := range watched {
			files = append(files, node.copied.String())
		}
		return parseSources(files)
	}
}

package rootfs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/oxpen/oxpen/landlock/internal/netns"
	"github.com/oxpen/oxpen/landlock/internal/wire"
)

// Hostname is the sandbox's, and shows in a shell's prompt.
const Hostname = "oxpen"

// etcSteps replace the files in /etc that describe the host's network and users.
func (r *Root) etcSteps(setup wire.Setup) []step {
	user, uid, gid := cmp.Or(setup.Getenv("USER"), "user"), os.Getuid(), os.Getgid()
	shell := cmp.Or(setup.Getenv("SHELL"), "/bin/sh")
	files := map[string]string{
		"/etc/resolv.conf":   "nameserver " + netns.Nameserver + "\n",
		"/etc/hosts":         "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n127.0.1.1 " + Hostname + "\n",
		"/etc/hostname":      Hostname + "\n",
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n",
		// The user may be known only to a directory service, which is out of reach.
		"/etc/passwd": withAccount("/etc/passwd", uid, fmt.Sprintf("%s:x:%d:%d::%s:%s\n", user, uid, gid, setup.Home, shell), setup.HostRoot),
		"/etc/group":  withAccount("/etc/group", gid, fmt.Sprintf("%s:x:%d:\n", user, gid), setup.HostRoot),
	}
	var steps []step
	for name, content := range files {
		steps = append(steps, step{path: name, do: func() error {
			own := path.Join(path.Dir(emptyFile), path.Base(name))
			if err := os.WriteFile(inside(own), []byte(content), 0o644); err != nil {
				return err
			}
			return r.cover(name, own)
		}})
	}
	if setup.HostRoot {
		steps = append(steps, step{path: "/etc", do: r.maskRootOnly})
	}
	return steps
}

// withAccount returns the host's passwd or group file with an entry for id.
func withAccount(file string, id int, entry string, replace bool) string {
	data, _ := os.ReadFile(file) // without it, the one entry will do
	var kept strings.Builder
	for line := range strings.Lines(string(data)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == strconv.Itoa(id) {
			if replace {
				continue
			}
			entry = ""
		}
		kept.WriteString(line)
	}
	return entry + kept.String()
}

func othersMayRead(mode fs.FileMode) bool {
	return mode&0o004 != 0 && (!mode.IsDir() || mode&0o001 != 0)
}

// maskRootOnly hides /etc/shadow, host keys and the like, which root owns and so could read inside.
func (r *Root) maskRootOnly() error {
	return filepath.WalkDir(inside("/etc"), func(name string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) || err == nil && entry.Type() == fs.ModeSymlink {
			return nil
		} else if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil && othersMayRead(info.Mode()) {
			return nil
		}
		if err := r.cover(name, emptyFile); err != nil || !entry.IsDir() {
			return err
		}
		return fs.SkipDir
	})
}

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// The VM's packages would slow the start of every command, and of every sandbox.
func TestBuildsLinkOnlyTheirSideOfTheVM(t *testing.T) {
	for tag, want := range map[string]struct{ host, guest bool }{"": {}, "guest": {guest: true}, "qemu": {true, true}} {
		list := exec.Command("go", "list", "-deps", "-tags", tag, ".")
		list.Env = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0")
		out, err := list.Output()
		if err != nil {
			t.Fatal(err)
		}
		for name, linked := range map[string]bool{
			module + "vm\n": want.host, "gvisor": want.host, "gopacket": want.host, "go-containerregistry": want.host,
			module + "vm/": want.guest, "yamux": want.guest,
		} {
			if strings.Contains(string(out), name) != linked {
				t.Errorf("with the tag %q, %q is linked: %t", tag, name, !linked)
			}
		}
	}
}

// Command apple is oxpen for macOS: the same commands, with Apple Virtualization as the VM backend's driver.
//
// It is a module of its own because its driver needs cgo and Apple's SDK. packaging/macos/install.sh builds
// and signs it. It has not been compiled or run on a Mac: see docs/macos.md.
package main

import (
	"embed"
	"io/fs"
	"os"

	"github.com/oxpen/oxpen/internal/cli"
	"github.com/oxpen/oxpen/vm"
)

//go:embed guest
var embedded embed.FS

const guestInit = "guest/init"

func main() {
	// A build without the guest has no backend, and so names the script that makes one.
	var backends cli.Backends
	if _, err := fs.Stat(embedded, guestInit); err == nil {
		backends.VM = vm.New(driver{}, func() ([]byte, error) { return embedded.ReadFile(guestInit) })
	}
	os.Exit(cli.Main(backends))
}

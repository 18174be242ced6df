package vm

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/oxpen/oxpen/sandbox"
)

// A Backend boots machines with one driver. It is a [sandbox.Virtual].
type Backend struct {
	driver Driver
	arch   string
	init   func() ([]byte, error)
	now    func() time.Time
}

// New returns the backend. init gives oxpen's static Linux binary for the driver's processor,
// built with the tag guest or qemu. It is called for each boot.
func New(driver Driver, init func() ([]byte, error)) *Backend {
	return &Backend{driver: driver, arch: driver.Arch(), init: init, now: time.Now}
}

// Create returns a sandbox that has a machine to itself.
func (b *Backend) Create() (sandbox.Sandbox, error) {
	return &box{guest: b.open(sandbox.Machine{}), sole: true}, nil
}

// Open returns a machine that boots for its first Run.
func (b *Backend) Open(config sandbox.Machine) sandbox.Guest { return b.open(config) }

func (b *Backend) open(config sandbox.Machine) *guest {
	const defaultMemory = 2e9
	if cache, err := os.UserCacheDir(); config.Store == "" && err == nil {
		config.Store = filepath.Join(cache, "oxpen", "vm")
	}
	if config.Notice == nil {
		config.Notice = func(string, string) {}
	}
	cpus := int64(runtime.NumCPU())
	config.Memory, config.CPUs = cmp.Or(config.Memory, defaultMemory), min(cmp.Or(config.CPUs, cpus), cpus)
	return &guest{backend: b, config: config}
}

// A guest is a machine that may not have booted yet.
type guest struct {
	backend *Backend
	config  sandbox.Machine
	// installing has commands run as the machine's root, with their changes to the system kept in its layer.
	installing bool

	mu      sync.Mutex
	machine *machine
	failure error // why there will be none
}

func (g *guest) Create() (sandbox.Sandbox, error) { return &box{guest: g}, nil }

// running boots the machine, with room for mounts, unless that has been done.
func (g *guest) running(ctx context.Context, mounts []sandbox.Mount) (*machine, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.machine == nil && g.failure == nil {
		g.machine, g.failure = g.backend.boot(ctx, g.config, g.installing, mounts)
	}
	return g.machine, g.failure
}

func (g *guest) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	m := g.machine
	if g.machine, g.failure = nil, errors.New("the VM has been stopped"); m == nil {
		return nil
	}
	return m.close()
}

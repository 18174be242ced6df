package vm

// A Backend boots machines with one driver.
type Backend struct {
	driver Driver
	arch   string
	init   func() ([]byte, error)
}

// New returns the backend. init gives oxpen's static Linux binary for the driver's processor,
// built with the tag guest or qemu. It is called for each boot.
func New(driver Driver, init func() ([]byte, error)) *Backend {
	return &Backend{driver: driver, arch: driver.Arch(), init: init}
}

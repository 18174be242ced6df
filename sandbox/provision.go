package sandbox

import "context"

// A Provisioner is a Virtual that gets what its machines boot from, and keeps that in a [Machine]'s Store.
type Provisioner interface {
	// Prepare gets whatever m still lacks. A boot does so too.
	Prepare(ctx context.Context, m Machine, change Preparation) (Image, error)
	// Install returns a Layer for m. Unless it has one of that name for m's image, it calls fill with a
	// machine that has no checkout, whose commands run as root and may write anywhere. What they leave
	// is the layer, if fill succeeds.
	Install(ctx context.Context, m Machine, name string, fill func(Backend) error) (layer string, err error)
}

// A Preparation changes what later machines boot from. The zero value changes nothing.
type Preparation struct {
	Forget bool   // earlier choices
	Kernel string // a file, in place of the pinned kernel
	Image  string // a file or a reference, in place of the default image
	Update bool   // look up the image again, and drop all layers
}

// An Image is what a machine boots from.
type Image struct {
	Arch         string // by Go's name
	Kernel       string // its release
	KernelSource string // a file, or empty for the pinned kernel
	Source       string // a file or a reference
	// Programs are the names on the image's PATH.
	Programs []string
}

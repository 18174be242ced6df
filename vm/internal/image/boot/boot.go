// Package boot is the guest's side of what package image makes.
package boot

// ModuleDir is where the initramfs holds the kernel's modules, named in the order in which they load.
const ModuleDir = "/modules"

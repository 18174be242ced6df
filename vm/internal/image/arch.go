package image

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
)

// An Arch is a guest's processor, by Go's name for it, which is also Debian's and OCI's.
type Arch string

// The processors that a guest may have.
const (
	AMD64 Arch = "amd64"
	ARM64 Arch = "arm64"
)

var arches = map[Arch]struct {
	machine elf.Machine
	// magic lies at offset in a kernel that a hypervisor can start by itself.
	magic  string
	offset int
	format string
}{
	AMD64: {elf.EM_X86_64, "HdrS", 0x202, "a bzImage"},
	// Apple's hypervisor hangs on a compressed kernel, and says nothing.
	ARM64: {elf.EM_AARCH64, "ARMd", 0x38, "an uncompressed Image"},
}

func (a Arch) check() error {
	if _, ok := arches[a]; !ok {
		return fmt.Errorf("there is no guest for the processor %q, only for amd64 and arm64", string(a))
	}
	return nil
}

func (a Arch) checkKernel(kernel []byte) error {
	if a.boots(kernel) {
		return nil
	}
	for other := range arches {
		if other.boots(kernel) {
			return fmt.Errorf("this package is for %s, and the VM is %s", other, a)
		}
	}
	return fmt.Errorf("its kernel is not %s for %s", arches[a].format, a)
}

func (a Arch) boots(kernel []byte) bool {
	want := arches[a]
	return len(kernel) >= want.offset && bytes.HasPrefix(kernel[want.offset:], []byte(want.magic))
}

// elfHead is how much of a program tells its processor.
const elfHead = 20

// machineOf returns the processor of the program that starts with head, or EM_NONE.
func machineOf(head []byte) elf.Machine {
	if len(head) < elfHead || !bytes.HasPrefix(head, []byte(elf.ELFMAG)) {
		return elf.EM_NONE
	}
	return elf.Machine(binary.LittleEndian.Uint16(head[18:]))
}

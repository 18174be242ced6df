package main

import (
	"os"

	"github.com/Code-Hex/vz/v3"

	"github.com/oxpen/oxpen/vm"
)

type configuration = vz.VirtualMachineConfiguration

// configure says d in vz's terms.
func (m *machine) configure(d vm.Description) (*configuration, error) {
	// This is first because it needs macOS 13, as the MTU does. On an older system some setters do nothing, in silence.
	identifier, err := vz.NewGenericMachineIdentifier()
	if err != nil {
		return nil, err
	}
	platform, err := vz.NewGenericPlatformConfiguration(vz.WithGenericMachineIdentifier(identifier))
	if err != nil {
		return nil, err
	}
	loader, err := vz.NewLinuxBootLoader(d.Kernel, vz.WithInitrd(d.Initramfs), vz.WithCommandLine(d.CommandLine))
	if err != nil {
		return nil, err
	}
	config, err := vz.NewVirtualMachineConfiguration(loader, uint(d.CPUs), uint64(d.Memory))
	if err != nil {
		return nil, err
	}
	entropy, err := vz.NewVirtioEntropyDeviceConfiguration()
	if err != nil {
		return nil, err
	}
	m.hold(identifier, platform, loader, config, entropy)
	config.SetPlatformVirtualMachineConfiguration(platform)
	config.SetEntropyDevicesVirtualMachineConfiguration([]*vz.VirtioEntropyDeviceConfiguration{entropy})
	for _, add := range []func(*configuration, vm.Description) error{m.addConsole, m.addCard, m.addDisks} {
		if err := add(config, d); err != nil {
			return nil, err
		}
	}
	return config, nil
}

func (m *machine) addConsole(config *configuration, d vm.Description) (err error) {
	if m.silence, m.speaker, err = os.Pipe(); err != nil {
		return err
	}
	attachment, err := vz.NewFileHandleSerialPortAttachment(m.silence, d.Log)
	if err != nil {
		return err
	}
	port, err := vz.NewVirtioConsoleDeviceSerialPortConfiguration(attachment)
	if err != nil {
		return err
	}
	m.hold(d.Log, attachment, port)
	config.SetSerialPortsVirtualMachineConfiguration([]*vz.VirtioConsoleDeviceSerialPortConfiguration{port})
	return nil
}

func (m *machine) addCard(config *configuration, d vm.Description) error {
	attachment, err := vz.NewFileHandleNetworkDeviceAttachment(d.Network)
	if err != nil {
		return err
	}
	if err := attachment.SetMaximumTransmissionUnit(d.MTU); err != nil {
		return err
	}
	card, err := vz.NewVirtioNetworkDeviceConfiguration(attachment)
	if err != nil {
		return err
	}
	address, err := vz.NewMACAddress(d.MAC)
	if err != nil {
		return err
	}
	m.hold(d.Network, attachment, card, address)
	card.SetMACAddress(address)
	config.SetNetworkDevicesVirtualMachineConfiguration([]*vz.VirtioNetworkDeviceConfiguration{card})
	return nil
}

func (m *machine) addDisks(config *configuration, d vm.Description) error {
	var devices []vz.StorageDeviceConfiguration
	for _, disk := range d.Disks {
		// The automatic caching mode is known to corrupt the disks of Linux guests.
		attachment, err := vz.NewDiskImageStorageDeviceAttachmentWithCacheAndSync(disk.Path, disk.ReadOnly, vz.DiskImageCachingModeCached, vz.DiskImageSynchronizationModeFsync)
		if err != nil {
			return err
		}
		device, err := vz.NewVirtioBlockDeviceConfiguration(attachment)
		if err != nil {
			return err
		}
		m.hold(attachment, device)
		if err := device.SetBlockDeviceIdentifier(disk.Serial); err != nil {
			return err
		}
		devices = append(devices, device)
	}
	config.SetStorageDevicesVirtualMachineConfiguration(devices)
	return nil
}

// Package e2e tests `oxpen vm prepare` and the layer of tools with the real binary, under QEMU's emulation.
package e2e

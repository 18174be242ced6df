// Package asroot tests oxpen when it is started by root, as in a container.
package asroot

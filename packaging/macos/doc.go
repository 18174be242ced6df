// Package macos holds the script that builds oxpen on a Mac, and its tests.
package macos

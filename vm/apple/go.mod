module github.com/oxpen/oxpen/vm/apple

go 1.26.0

// packaging/macos/install.sh completes this list in a copy, from oxpen's own.
require (
	github.com/Code-Hex/vz/v3 v3.7.1
	github.com/oxpen/oxpen v0.0.0
)

replace github.com/oxpen/oxpen => ../..

// Package backendtest is the suite that every [sandbox.Backend] must pass.
//
// Its commands need sh, coreutils, util-linux and python3 in the sandbox.
package backendtest

// Package bench measures oxpen against a baseline. Each benchmark runs the two
// in turn and reports their ratio, so that the machine's speed cancels out.
package bench

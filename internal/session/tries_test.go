package session

import (
	"fmt"
	"testing"

	"github.com/oxpen/oxpen/sandbox"
)

func TestOneProgramsOpensAreBounded(t *testing.T) {
	var log tryLog
	pid := 1
	admitted := func(program string, name func(i int) string) (n int) {
		for i := range 100 {
			pid++
			if ok, _ := log.admit(sandbox.Try{Process: sandbox.Process{PID: pid, Path: program}, Path: name(i), Watched: "/keys", Opened: true}, false); ok {
				n++
			}
		}
		return n
	}
	same, each := func(int) string { return "/keys/a" }, func(i int) string { return fmt.Sprint("/keys/", i) }
	got := [4]int{admitted("/bin/x", same), admitted("/bin/x", each), admitted("/bin/y", same), admitted("/bin/git", func(int) string { return "/keys/.gitignore" })}
	if want := [4]int{maxOpensOfFile, maxOpensBeneath - maxOpensOfFile, maxOpensOfFile, 0}; got != want {
		t.Errorf("admitted %v, want %v", got, want)
	}
}

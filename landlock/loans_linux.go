package landlock

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/sandbox"
)

// loans are detached copies of a sandbox's mounts. Each can be attached once, in any namespace.
type loans struct {
	mu     sync.Mutex
	byPath map[string][]int
}

func (l *loans) add(path string, fd int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byPath == nil {
		l.byPath = map[string][]int{}
	}
	l.byPath[path] = append(l.byPath[path], fd)
}

func (l *loans) take(path string) (fd int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	left := l.byPath[path]
	if len(left) == 0 {
		return -1, false
	}
	l.byPath[path] = left[1:]
	return left[0], true
}

// close lets go of those that nobody took, which would keep an overlay mounted.
func (l *loans) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, fds := range l.byPath {
		closeDescriptors(fds)
	}
	l.byPath = nil
}

// borrow returns a descriptor for each mount that is Borrowed.
func borrow(spec sandbox.Spec) (fds []int, err error) {
	for _, m := range spec.Mounts {
		if m.Kind != sandbox.Borrowed {
			continue
		}
		fd := -1
		lender, ok := spec.Lender.(*inside)
		if ok {
			fd, ok = lender.box.loans.take(m.Path)
		}
		if !ok {
			closeDescriptors(fds)
			return nil, &sandbox.MountError{Path: m.Path, Cause: "no running sandbox has it to lend"}
		}
		fds = append(fds, fd)
	}
	return fds, nil
}

func closeDescriptors(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}

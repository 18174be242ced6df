package landlock

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/landlock/internal/seccomp"
	"github.com/oxpen/oxpen/landlock/internal/wire"
	"github.com/oxpen/oxpen/sandbox"
)

// A watcher answers the calls that the seccomp filter holds. It runs in the
// supervisor: in init it would deadlock with the collector during a fork.
type watcher struct {
	listener *seccomp.Listener
	box      *box
	spec     sandbox.Spec
	tree     processTree
	stopper  *os.File
	stopped  chan struct{}
}

func startWatcher(listener *seccomp.Listener, b *box, spec sandbox.Spec) (*watcher, error) {
	stop, stopper, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	w := &watcher{listener: listener, box: b, spec: spec, stopper: stopper, stopped: make(chan struct{})}
	go func() {
		defer close(w.stopped)
		defer stop.Close()
		for fd := int(stop.Fd()); ; {
			r, err := listener.Next(fd)
			if err != nil {
				return
			}
			w.handle(r)
		}
	}()
	return w, nil
}

func (w *watcher) stop() {
	w.stopper.Close()
	<-w.stopped
}

func (w *watcher) handle(r seccomp.Request) {
	t, a := &task{tid: r.TID}, r.Args
	here := int32(unix.AT_FDCWD)
	switch r.Call {
	case seccomp.Execve:
		w.exec(r.ID, t, here, a[0], a[1])
	case seccomp.Execveat:
		w.exec(r.ID, t, int32(a[0]), a[1], a[2])
	case seccomp.Rename:
		w.rename(r.ID, t, here, a[0], here, a[1], 0)
	case seccomp.Renameat:
		w.rename(r.ID, t, int32(a[0]), a[1], int32(a[2]), a[3], 0)
	case seccomp.Renameat2:
		w.rename(r.ID, t, int32(a[0]), a[1], int32(a[2]), a[3], uint(uint32(a[4])))
	case seccomp.Clone:
		w.refuse(r.ID, t, "clone")
	case seccomp.Unshare:
		w.refuse(r.ID, t, "unshare")
	case seccomp.Unknown:
		w.listener.Return(r.ID, unix.ENOSYS)
	}
}

func (w *watcher) exec(id uint64, t *task, dir int32, path, argv uint64) {
	name, err := t.cString(path, unix.PathMax)
	// A search of PATH tries each folder in turn, and the misses are no commands.
	if err == nil && t.lacks(name) {
		w.listener.Return(id, unix.ENOENT)
		return
	}
	var p sandbox.Process
	if err == nil {
		p, err = w.tree.describe(t)
	}
	if err == nil {
		p.Path = t.absolute(dir, name)
		p.Args, err = t.arguments(argv)
	}
	if err == nil && w.spec.Exec != nil && w.listener.Waiting(id) {
		w.tree.reported(p.PID)
		err = w.spec.Exec(p)
	}
	switch {
	case err == nil:
		w.listener.Continue(id)
	case errors.Is(err, unix.EFAULT):
		w.listener.Return(id, unix.EFAULT)
	default:
		w.listener.Return(id, unix.EPERM) // EACCES would let a search of PATH go on
	}
}

// rename hands the rename of an overlay's directory to init, which has the
// command's view of the files and no more than its rights.
func (w *watcher) rename(id uint64, t *task, fromDir int32, from uint64, toDir int32, to uint64, flags uint) {
	fromName, fromErr := t.cString(from, unix.PathMax)
	toName, toErr := t.cString(to, unix.PathMax)
	if fromErr == nil && toErr == nil && plainName(fromName) && plainName(toName) {
		call := wire.RenameCall{ID: id, From: t.absolute(fromDir, fromName), Flags: flags}
		if t.isOverlayDir(call.From) || flags&unix.RENAME_EXCHANGE != 0 {
			call.To = t.absolute(toDir, toName)
			if t.sharesRootWith(w.box.init.Pid) && w.box.conn.Send(wire.Message{Type: wire.Rename, Rename: call}) == nil {
				return
			}
		}
	}
	w.listener.Continue(id)
}

// plainName reports whether init would take name to mean what the caller does.
func plainName(name string) bool {
	last := strings.TrimRight(name, "/")
	last = last[strings.LastIndex(last, "/")+1:]
	return last != "" && last != "." && last != ".." && !perProcess(name)
}

func (w *watcher) renamed(call wire.RenameCall) {
	if call.Done {
		w.listener.Return(call.ID, 0)
	} else {
		w.listener.Continue(call.ID)
	}
}

func (w *watcher) refuse(id uint64, t *task, call string) {
	if p, err := w.tree.describe(t); err == nil && w.spec.Refused != nil {
		p.Path, _ = os.Readlink(t.proc("exe"))
		w.spec.Refused(p, fmt.Sprintf("%s(CLONE_NEWUSER)", call))
	}
	w.listener.Return(id, unix.EPERM)
}

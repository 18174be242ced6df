package session

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/workspace"
)

// WithGit calls read with a backend and a spec in which git can read a session. The session's
// settings can name programs for git to run, so one that ran in a VM is read in a VM.
func (s *Supervisor) WithGit(session *workspace.Session, read func(sandbox.Backend, sandbox.Spec) error) error {
	note, inVM := noteOf(session)
	if (inVM || s.inVM()) && s.Virtual != nil {
		m := s.through(nil).describeMachine(policy.Merge())
		if _, err := os.Stat(note.Layer); err == nil {
			m.Layer = note.Layer
		}
		m.Image, m.Checkout = note.Image, session.Info().Root
		guest := s.Virtual.Open(m)
		defer guest.Close() //nolint:errcheck // it has written nothing
		s = s.through(answers{guest, answersDir(session)})
	} else if inVM {
		other := *s
		other.Backend = answers{withoutVM{s, session}, answersDir(session)}
		s = &other
	}
	host, err := s.chooseView(session.Info().Root, policy.Merge(), "git")
	if err != nil {
		return err
	}
	return read(s.Backend, s.readOnly(host))
}

// withoutVM is the backend of a build that has no VM, for a session that ran in one.
type withoutVM struct {
	*Supervisor
	session *workspace.Session
}

func (w withoutVM) Create() (sandbox.Sandbox, error) {
	box, err := w.Backend.Create()
	if err == nil {
		w.Notice(fmt.Sprintf("session %s ran in a VM, but this build has none, so git reads it in a %s sandbox", w.session, w.BackendName), "")
	}
	return box, err
}

// keepAnswers has a run's git go on in its VM, and keeps what that says.
func (r *run) keepAnswers() {
	if r.guest != nil {
		r.Supervisor = r.through(answers{r.guest, answersDir(r.session)})
	}
}

// answerAhead asks what a review or an apply will, while the VM is still up. If it fails, they boot one and say why.
func (r *run) answerAhead(ctx context.Context) {
	if r.guest == nil {
		return
	}
	changes, err := r.session.Changes()
	if err != nil {
		return
	}
	defer changes.Close() //nolint:errcheck // it was only read
	if spec := r.readOnly(r.host); changes.MayHaveCommits() {
		spec.Env = r.concealed(spec.Env)
		_ = changes.FindCommits(ctx, r.Backend, spec)
	}
}

func answersDir(s *workspace.Session) string { return filepath.Join(s.Dir(), "answers") }

// maxAnswers is the most that is kept of all commands' output together.
const maxAnswers = 256 << 20

// answers is a backend for git's commands on a read-only view of a session. It keeps their output, and gives it
// again while their input and the session's .git are the same. That is as little trusted as the first time.
type answers struct {
	sandbox.Backend
	dir string
}

func (a answers) Create() (sandbox.Sandbox, error) { return answerBox(a), nil }

type answerBox answers

func (answerBox) Close() error { return nil }

func (a answerBox) Run(ctx context.Context, spec sandbox.Spec) (int, error) {
	out := spec.Stdio[1].Pipe
	input, err := io.ReadAll(spec.Stdio[0].Pipe)
	if err != nil {
		return 0, err
	}
	name := filepath.Join(a.dir, question(spec, input))
	if kept, err := os.Open(name); err == nil {
		defer kept.Close()
		_, _ = io.Copy(out, kept) // its reader notices
		return 0, nil
	}
	stdin, feed, inErr := os.Pipe()
	drain, stdout, outErr := os.Pipe()
	defer stdin.Close()
	if err := errors.Join(inErr, outErr); err != nil {
		_, _, _ = feed.Close(), drain.Close(), stdout.Close()
		return 0, err
	}
	go func() {
		defer feed.Close()
		_, _ = feed.Write(input) // a command that does not read it fails
	}()
	draft := newDraft(a.dir, maxAnswers)
	copied := inBackground(func() (int64, error) {
		defer drain.Close()
		return io.Copy(io.MultiWriter(out, draft), drain)
	})
	spec.Stdio[0].Pipe, spec.Stdio[1].Pipe = stdin, stdout
	exit := 0
	box, err := a.Create()
	if err == nil {
		exit, err = box.Run(ctx, spec)
		err = errors.Join(err, box.Close())
	}
	stdout.Close()
	_, copyErr := copied()
	draft.finish(name, exit == 0 && cmp.Or(err, copyErr) == nil)
	return exit, err
}

// question names all that git's output depends on. The frozen layers' names stand for their contents.
func question(spec sandbox.Spec, input []byte) string {
	view := spec.Mounts[len(spec.Mounts)-1]
	upper := append(view.Lower, view.Source)[0]
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q %q", spec.Command, spec.Dir, view.Lower, input)
	top := filepath.Join(upper, strings.TrimPrefix(spec.Dir, view.Path), ".git")
	if info, err := os.Lstat(top); err != nil || !info.IsDir() {
		top = upper
	}
	_ = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error { // a failure is part of the name
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if fmt.Fprintf(sum, "%q %v", name, err); err == nil && !info.IsDir() {
			fmt.Fprintln(sum, info.Mode(), info.Size(), info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Ino)
		}
		return nil
	})
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// A draft is an answer that is still coming. It only saves time, so its failures are nobody's.
type draft struct {
	file       *os.File
	most, room int64 // for its folder, and what is left of that
	err        error
}

// roomIn counts drafts too, and a block at least for each file.
func roomIn(dir string, most int64) int64 {
	const block = 4096
	entries, _ := os.ReadDir(dir) // then nothing can be kept there either
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			most -= max(info.Size(), block)
		}
	}
	return most
}

func newDraft(dir string, most int64) *draft {
	d := &draft{most: most, room: roomIn(dir, most), err: os.Mkdir(dir, 0o700)}
	if d.err == nil || errors.Is(d.err, fs.ErrExist) {
		d.file, d.err = os.CreateTemp(dir, "draft-")
	}
	return d
}

func (d *draft) Write(p []byte) (int, error) {
	if d.room -= int64(len(p)); d.err == nil && d.room >= 0 {
		_, d.err = d.file.Write(p)
	}
	return len(p), nil
}

func (d *draft) finish(name string, whole bool) {
	if d.file == nil {
		return
	}
	defer d.file.Close()
	// Another may have been written meanwhile.
	if !whole || d.err != nil || d.room < 0 || roomIn(filepath.Dir(name), d.most) < 0 || d.file.Sync() != nil || os.Rename(d.file.Name(), name) != nil {
		_ = os.Remove(d.file.Name()) // it goes with the session at the latest
	}
}

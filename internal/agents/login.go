package agents

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
)

// A Login is one file that all of an agent's sessions share. It is copied to and fro, since an agent may
// replace the file, which a mount would not survive.
type Login struct {
	Kept, Inside Place

	mu   sync.Mutex
	last []byte // what both had at the last look; nil if neither had it
}

// A Place is a file beneath a folder, out of which no link may lead.
type Place struct{ Dir, Name string }

const maxLogin = 1 << 20

func (p Place) with(f func(*os.Root) error) error {
	root, err := os.OpenRoot(p.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return f(root)
}

// read returns nil if there is no such file.
func (p Place) read() (data []byte, err error) {
	err = p.with(func(root *os.Root) error {
		f, err := root.OpenFile(p.Name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer f.Close()
		if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxLogin {
			return errors.New(p.Name + " is no plain file of 1 MB at most")
		}
		data, err = io.ReadAll(io.LimitReader(f, maxLogin))
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func (p Place) write(data []byte) error {
	return p.with(func(root *os.Root) error {
		if data == nil {
			return root.RemoveAll(p.Name)
		}
		return replace(root, p.Name, file{data, 0o600})
	})
}

// Start gives a session the login as it is now. What the session had is older, and its refresh token is spent.
// With adopts it was never shared, and is kept if there is no other.
func (l *Login) Start(adopts bool) (err error) {
	if err := os.MkdirAll(l.Kept.Dir, 0o700); err != nil {
		return err
	} else if l.last, err = l.Kept.read(); err != nil {
		return err
	} else if l.last == nil && adopts {
		return l.Sync()
	}
	return l.Inside.write(l.last)
}

// Sync passes on whichever side has changed. A logout is a change too.
func (l *Login) Sync() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	kept, err1 := l.Kept.read()
	inside, err2 := l.Inside.read()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	latest, stale := inside, l.Kept
	_, torn := decode(l.Inside.Name, inside)
	switch changed := !bytes.Equal(inside, l.last); {
	case inside != nil && (len(inside) == 0 || torn != nil && isSettings(l.Inside.Name)):
		return nil // it is being written
	case !changed && bytes.Equal(kept, l.last):
		return nil
	// A session whose refresh came second takes that for a logout.
	case !changed || inside == nil && !bytes.Equal(kept, l.last):
		latest, stale = kept, l.Inside
	}
	err := stale.write(latest)
	if err == nil {
		l.last = latest
	}
	return err
}

// Exists reports whether there was a login at the last look.
func (l *Login) Exists() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last != nil
}

// Holds reports whether a token is one of the login's.
func (l *Login) Holds(token string) bool {
	data, _ := l.Inside.read() // then it holds none
	return len(token) >= 8 && bytes.Contains(data, []byte(`"`+token+`"`))
}

// Callback returns the port on which an agent waits for the browser, if page is one of its login's.
func (p *Preset) Callback(page string) (port uint16, ok bool) {
	u, err := url.Parse(page)
	if err != nil || u.Scheme != "https" || !slices.Contains(p.LoginPages, u.Host) {
		return 0, false
	}
	back, err := url.Parse(u.Query().Get("redirect_uri"))
	if err != nil || back.Hostname() != "localhost" && back.Hostname() != "127.0.0.1" {
		return 0, false
	}
	n, err := strconv.ParseUint(back.Port(), 10, 16)
	// The host's own services have lower ports, and one that is stopped must not be stood in for.
	const firstEphemeral = 32768
	return uint16(n), err == nil && (n >= firstEphemeral || slices.Contains(p.LoginPorts, uint16(n)))
}

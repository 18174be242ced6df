package control

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/fdconn"
)

func TestLongAddressByLink(t *testing.T) {
	defer func(usual shortcut) { shorten = usual }(shorten)
	shorten = byLink
	base := t.TempDir()
	for _, temp := range []string{base + "/T", base + "/" + strings.Repeat("T", maxAddress)} {
		dir := filepath.Join(base, "Library/Application Support/oxpen", strings.Repeat("long", 30))
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.Mkdir(temp, 0o700)); err != nil {
			t.Fatal(err)
		}
		t.Setenv("TMPDIR", temp)
		listener, err := Listen(dir)
		if err != nil {
			t.Fatal(err)
		}
		go func() {
			if socket, err := listener.AcceptUnix(); err == nil {
				conn := fdconn.New[Message](socket)
				defer conn.Close()
				m, _, _ := conn.Receive()
				_ = conn.Send(Message{Op: Done, Text: m.Text})
			}
		}()
		if reply, err := Client(dir).Call(Message{Op: Share, Text: "hello"}); err != nil || reply.Text != "hello" {
			t.Errorf("got %q, %v", reply.Text, err)
		}
		_ = listener.Close()
		for _, stopped := range []string{dir, dir + "-removed"} {
			if _, err := Client(stopped).Call(Message{Op: Stop}); !errors.Is(err, ErrNotRunning) {
				t.Errorf("a session that has ended gave %v", err)
			}
		}
		if left, _ := os.ReadDir(temp); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
}

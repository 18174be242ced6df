package console

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// LeadsJob reports whether this process was typed at a shell, and is in the foreground: no script waits for it.
func LeadsJob() bool {
	group, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	return err == nil && group == unix.Getpid() && OnTerminal()
}

// AskKey returns the key that is typed if it is one of keys, or else 0. It asks once the keyboard has
// rested, and takes no key that another follows at once: those were meant for some other program.
func AskKey(w io.Writer, question, keys string) (key byte) {
	const quiet = 300 * time.Millisecond
	saved, err := term.MakeRaw(0)
	if err != nil {
		return 0
	}
	buf := make([]byte, 256)
	for ready(0, unix.POLLIN, quiet) {
		if n, _ := os.Stdin.Read(buf); n == 0 {
			break
		}
	}
	fmt.Fprint(w, question)
	if n, _ := os.Stdin.Read(buf); n > 0 && strings.Trim(string(buf[1:n]), "\r\n") == "" && strings.IndexByte(keys, buf[0]) >= 0 {
		if key = buf[0]; ready(0, unix.POLLIN, quiet/2) {
			if n, _ = os.Stdin.Read(buf); strings.Trim(string(buf[:n]), "\r\n") != "" {
				key = 0
			}
		}
	}
	_ = term.Restore(0, saved) // it fails only if the terminal is gone
	fmt.Fprintln(w, strings.Trim(string(rune(key)), "\x00"))
	return key
}

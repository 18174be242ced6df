package cli

import (
	"context"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/workspace"
)

// notifyDesktop reaches a user whose terminal cannot, or who has none attached.
func notifyDesktop(s *workspace.Session, verb, message string) {
	name, args := notification(runtime.GOOS, "oxpen: session "+s.String()+" "+verb, message)
	program, err := exec.LookPath(name)
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	if err != nil || disk.Within(program, s.Info().Root) {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_ = exec.CommandContext(ctx, program, args...).Run() // there may be no desktop
	}()
}

// notification returns the command that shows a message as it is, though the sandbox chose it.
func notification(system, title, message string) (program string, args []string) {
	if system == "darwin" {
		// The texts are arguments of a fixed script, and never part of it.
		return "/usr/bin/osascript", []string{
			"-e", "on run argv", "-e", "display notification (item 2 of argv) with title (item 1 of argv)", "-e", "end run", "--", title, message,
		}
	}
	// The body is markup, and notify-send reads escapes in it.
	return "notify-send", []string{"--app-name=oxpen", "--", title, strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `\`, `\\`).Replace(message)}
}

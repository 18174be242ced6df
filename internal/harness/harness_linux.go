// Package harness runs a package's tests or benchmarks against the real binary: as an ordinary user,
// with an empty environment, in a network namespace that has no way out.
package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/disk"
)

// A User says who runs the tests.
type User uint8

// Root is real if the tests were started by root, and else that of a user namespace.
const (
	Ordinary User = iota
	Root
)

// The test binary starts itself twice: in new namespaces, and then without the power to change them.
const (
	stageVariable = "OXPEN_TEST_STAGE"
	stageSetUp    = "set-up"
	stageTest     = "test"

	ordinaryID = 4242 // when started by root; it needs no account
)

const command = "github.com/oxpen/oxpen/cmd/oxpen"

var unavailable error

// Main stands in for the body of TestMain. It calls run in the closed namespace, and does not return.
func Main(user User, run func(), more ...Build) {
	var err error
	switch os.Getenv(stageVariable) {
	case "":
		err = isolate(user, more)
	case stageSetUp:
		err = setUp(user)
	default:
		if out, err := exec.Command("oxpen", "doctor").CombinedOutput(); err != nil {
			unavailable = fmt.Errorf("`oxpen doctor` says what to fix:\n%s", out)
		}
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(max(exit.ExitCode(), 1))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "harness:", err)
		os.Exit(1)
	} else if unavailable != nil || os.Getenv(stageVariable) == stageTest {
		run()
	}
	os.Exit(0)
}

// Need skips a test unless this machine can run sandboxes and has the programs.
func Need(tb testing.TB, programs ...string) {
	tb.Helper()
	if unavailable != nil {
		tb.Skipf("this machine cannot run sandboxes: %v", unavailable)
	}
	if err := Lacks(programs...); err != nil {
		tb.Skip(err)
	}
}

var packages = map[string]string{
	"bwrap": "bubblewrap", "node": "nodejs", "javac": "default-jdk-headless", "ssh": "openssh-client", "unshare": "util-linux", "python3": "python3-venv",
	"claude": "@anthropic-ai/claude-code from npm", "codex": "@openai/codex from npm", "gemini": "@google/gemini-cli from npm",
	"opencode": "opencode-ai from npm", "mcp-server-filesystem": "@modelcontextprotocol/server-filesystem from npm",
	"srt": "@anthropic-ai/sandbox-runtime from npm", "rg": "ripgrep", "certutil": "libnss3-tools", "mvn": "maven", "qemu-system-x86_64": "qemu-system-x86", "qemu-system-aarch64": "qemu-system-arm",
}

// Lacks says what to install, if one of the programs is missing.
func Lacks(programs ...string) error {
	for _, name := range programs {
		_, err := exec.LookPath(name)
		if err == nil && name == "python3" {
			err = exec.Command(name, "-c", "import ensurepip").Run()
		}
		if err != nil {
			if from, ok := packages[name]; ok {
				name = from
			}
			return fmt.Errorf("install %s, on the PATH and readable by all users", name)
		}
	}
	return nil
}

func isolate(user User, more []Build) error {
	dir, err := os.MkdirTemp("", "oxpen-test-")
	if err != nil {
		return err
	}
	defer disk.RemoveAll(dir) //nolint:errcheck // it is only a temporary folder
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return err
	}
	if err := furnish(dir); err != nil {
		return err
	}
	for _, b := range more {
		if err := b.make(dir); err != nil {
			return err
		}
	}
	// These two flags name files that the ordinary user may be unable to write.
	args := slices.DeleteFunc(slices.Clone(os.Args[1:]), func(arg string) bool {
		return strings.HasPrefix(arg, "-test.testlogfile") || strings.HasPrefix(arg, "-test.gocoverdir")
	})
	cmd := child(filepath.Join(dir, "tests"), args)
	cmd.Dir, cmd.Env = dir, []string{
		stageVariable + "=" + stageSetUp, "PATH=" + dir + "/bin:" + os.Getenv("PATH"),
		"HOME=" + dir + "/tmp/home", "TMPDIR=" + dir + "/tmp", emulate, toolsVariable + "=" + os.Getenv(toolsVariable),
	}
	attr := cmd.SysProcAttr
	if attr.Cloneflags = unix.CLONE_NEWNET; os.Geteuid() != 0 {
		uid, gid := os.Geteuid(), os.Getegid()
		if user == Root {
			uid, gid = 0, 0
		}
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: os.Getegid(), Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN}
	}
	if err := cmd.Start(); err != nil {
		unavailable = fmt.Errorf("allow this user to make namespaces: %w", err)
		return nil
	}
	return cmd.Wait()
}

// furnish copies all that the tests need to where any user can read it.
func furnish(dir string) error {
	defer unix.Umask(unix.Umask(0o022))
	build := exec.Command("go", "build", "-buildvcs=false", "-o", dir+"/bin/oxpen", command)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if racing() {
		build.Env = append(build.Env, "CGO_ENABLED=1", "GOFLAGS="+os.Getenv("GOFLAGS")+" -race")
	}
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building oxpen: %s", out)
	}
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	if err := os.CopyFS(dir+"/testdata", os.DirFS("testdata")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.CopyFS(dir+"/docs", os.DirFS("../docs")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if readme, err := os.ReadFile("../README.md"); err == nil {
		if err := os.WriteFile(dir+"/README.md", readme, 0o644); err != nil {
			return err
		}
	}
	return errors.Join(os.WriteFile(dir+"/tests", self, 0o755), os.Chmod(dir, 0o755), os.Mkdir(dir+"/tmp", 0o755))
}

func child(program string, args []string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
	return cmd
}

func setUp(user User) error {
	unix.Umask(0o022)
	// Mocks listen on ports 80 and 443.
	err := errors.Join(raiseLoopback(), os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0))
	cmd := child(os.Args[0], os.Args[1:])
	cmd.Env = append(os.Environ(), stageVariable+"="+stageTest)
	if os.Geteuid() == 0 && user == Ordinary {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: ordinaryID, Gid: ordinaryID}
		err = errors.Join(err, os.Chown("tmp", ordinaryID, ordinaryID))
	}
	if err != nil {
		// AppArmor lets the namespaces be made, and then denies their use.
		unavailable = fmt.Errorf("allow this user to use namespaces: %w", err)
		return nil
	}
	runtime.LockOSThread() // capabilities belong to the thread that forks
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return err
	}
	return cmd.Run()
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

package bench

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/oxpen/oxpen/internal/harness"
)

// waiter starts as many programs as each line of its input says, and then says so.
const waiter = `while read -r n && test "$n" != end; do for i in $(seq "$n"); do /bin/true; done; echo done; done`

// idle runs a command line that ends in the waiter, and returns its memory after each number of programs.
func idle(b *testing.B, w *harness.World, line []string, programs ...int) (megabytes []float64) {
	b.Helper()
	cmd := w.Command(line[0], line[1:]...)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		b.Fatal(line[0], err, inErr, outErr)
	}
	lines := bufio.NewScanner(out)
	for _, n := range programs {
		fmt.Fprintln(in, n)
		for lines.Scan() {
			if strings.HasSuffix(lines.Text(), "done") {
				break
			}
		}
		time.Sleep(time.Duration(sized(1000, 0)) * time.Millisecond)
		megabytes = append(megabytes, resident(strconv.Itoa(cmd.Process.Pid)))
	}
	fmt.Fprintln(in, "end")
	_, _ = io.Copy(io.Discard, out) // Wait tells how it went
	if err := cmd.Wait(); err != nil || megabytes[0] == 0 {
		b.Fatal(line[0], err, megabytes)
	}
	return megabytes
}

// resident adds up the megabytes of a process and its descendants, but for the shells and script(1).
// A program that several of them run is counted once, by the one that has most of it.
func resident(root string) (megabytes float64) {
	mapped := map[string]float64{}
	for queue := []string{root}; len(queue) > 0; queue = queue[1:] {
		dir := "/proc/" + queue[0]
		lists, _ := filepath.Glob(dir + "/task/*/children") // the pattern is sound
		for _, list := range lists {
			children, _ := os.ReadFile(list) // a thread may end meanwhile
			queue = append(queue, strings.Fields(string(children))...)
		}
		status, _ := os.ReadFile(dir + "/status") // and so may a process
		field := func(name string) string {
			_, rest, _ := strings.Cut(string(status), name+":")
			value, _, _ := strings.Cut(rest, "\n")
			return strings.TrimSpace(strings.TrimSuffix(value, "kB"))
		}
		size := func(name string) float64 {
			kB, _ := strconv.ParseFloat(field(name), 64) // a zombie has none
			return kB * 1024 / 1e6
		}
		if name := field("Name"); name != "sh" && name != "script" {
			// Unlike its path, the size of a program's code is shown for a process that cannot be traced.
			program := field("VmExe")
			mapped[program] = max(mapped[program], size("RssFile"))
			megabytes += size("RssAnon") + size("RssShmem")
		}
	}
	for _, size := range mapped {
		megabytes += size
	}
	return megabytes
}

func BenchmarkPeersIdleMemory(b *testing.B) {
	f := newField(b, "", "script")
	f.Write("repo/waiter", waiter)
	f.peers = append(f.peers, peer{"terminal", []string{"sh", "-c", `script -qec "oxpen run -- $*" /dev/null`, "sh"}})
	var measures []measure
	for _, p := range f.peers {
		if p.wrapper != nil {
			measures = append(measures, measure{p.name, func() float64 { return idle(b, f.World, p.line("sh", "waiter"), 0)[0] }})
		}
	}
	interleave(b, "MB", measures...)
}

// Each program makes two events. No peer keeps a history.
func BenchmarkMemoryOver100000Events(b *testing.B) {
	w, tenth := harness.NewWorld(b), sized(5000, 10)
	var megabytes []float64
	for b.Loop() {
		megabytes = idle(b, w, []string{"oxpen", "run", "--", "sh", "-c", waiter}, tenth, 4*tenth, 5*tenth)
	}
	if events := strings.Count(w.Run("oxpen", "log", "--json"), "\n"); events < 20*tenth {
		b.Fatalf("the history has only %d events", events)
	}
	b.ReportMetric(0, "ns/op")
	for i, after := range []string{"10000", "50000", "100000"} {
		b.ReportMetric(megabytes[i], "after"+after+"-MB")
	}
}

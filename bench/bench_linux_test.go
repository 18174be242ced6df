package bench

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/oxpen/oxpen/internal/harness"
)

func TestMain(m *testing.M) {
	if os.Args[0] == "./client" {
		client(os.Args[1], os.Args[2])
		return
	}
	harness.Main(harness.Ordinary, func() { os.Exit(m.Run()) })
}

// compare reports the median of each measure, and the first over the second.
func compare(b *testing.B, unit string, oxpen, baseline func() float64) {
	b.Helper()
	oxpen() // the first run copies the checkout
	var ours, theirs []float64
	for b.Loop() {
		ours, theirs = append(ours, oxpen()), append(theirs, baseline())
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "oxpen-"+unit)
	b.ReportMetric(median(theirs), "baseline-"+unit)
	b.ReportMetric(median(ours)/median(theirs), "ratio")
}

// timed measures a command in milliseconds.
func timed(b *testing.B, w *harness.World, name string, args ...string) func() float64 {
	b.Helper()
	return func() float64 {
		// The kernel takes the last run's namespaces apart in the background, at the next one's cost.
		time.Sleep(50 * time.Millisecond)
		began := time.Now()
		if err := w.Command(name, args...).Run(); err != nil {
			b.Fatal(name, err)
		}
		return time.Since(began).Seconds() * 1000
	}
}

func BenchmarkStart(b *testing.B) {
	w := harness.NewWorld(b, "bwrap")
	for i := range 50 {
		w.Write(fmt.Sprintf("repo/src/%d/%d.txt", i%5, i), "text\n")
	}
	w.Shell("git add . && git commit -qm files")
	compare(b, "ms", timed(b, w, "oxpen", "run", "--", "true"),
		timed(b, w, "bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all", "true"))
}

// The baseline is oxpen in a repository with one ignored file.
func BenchmarkStartWith100000IgnoredFiles(b *testing.B) {
	start := func(files int) func() float64 {
		w := harness.NewWorld(b)
		w.Shell(fmt.Sprintf("echo deps > .gitignore; mkdir deps; cd deps; seq %d | xargs touch", files))
		return timed(b, w, "oxpen", "run", "--", "true")
	}
	compare(b, "ms", start(100_000), start(1))
}

// Each program that starts is recorded first. The baseline has no sandbox.
func Benchmark1000Programs(b *testing.B) {
	w := harness.NewWorld(b)
	const script = "for i in $(seq 1000); do /bin/true; done"
	compare(b, "ms", timed(b, w, "oxpen", "run", "--", "sh", "-c", script), timed(b, w, "sh", "-c", script))
}

// The baseline is the same download of 1 GB over loopback, with no sandbox.
func BenchmarkDownload(b *testing.B) {
	w, address := harness.NewWorld(b, "curl"), harness.Address()
	listener, err := net.Listen("tcp", address+":80")
	if err != nil {
		b.Fatal(err)
	}
	const chunks = 1024
	chunk := make([]byte, 1<<20)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(chunks*len(chunk)))
		for range chunks {
			_, _ = w.Write(chunk) // curl notices
		}
	})}}
	server.Start()
	defer server.Close()
	w.Write("home/.config/oxpen/policy.toml", fmt.Sprintf("network.hosts = { 'big.test' = %q }", address))
	speed := func(url string, wrapper ...string) func() float64 {
		return func() float64 {
			args := append(slices.Clone(wrapper), "curl", "-fsS", "-o", "/dev/null", "-w", "%{speed_download}", url)
			bytesPerSecond, err := strconv.ParseFloat(w.Run(args[0], args[1:]...), 64)
			if err != nil {
				b.Fatal(err)
			}
			return bytesPerSecond / 1e6
		}
	}
	compare(b, "MB/s", speed("http://big.test/", "oxpen", "run", "--allow", "big.test", "--"), speed(server.URL))
}

// tenChanges makes a repository of that many files, and a session that has changed ten.
func tenChanges(b *testing.B, files int) *harness.World {
	b.Helper()
	w := harness.NewWorld(b)
	for i := range files {
		w.Write(fmt.Sprintf("repo/src/%d/%d.txt", i/100, i%100), "1\n2\n3\n")
	}
	w.Shell("git add . && git commit -qm files && oxpen run -- sh -c 'sed -i s/2/two/ src/?/0.txt; git status' && sync")
	return w
}

// The baseline is oxpen in a repository of 1,000 files.
func BenchmarkTenChangesIn100000Files(b *testing.B) {
	large, small := tenChanges(b, 100_000), tenChanges(b, 1000)
	b.Run("diff", func(b *testing.B) {
		compare(b, "ms", timed(b, large, "oxpen", "diff"), timed(b, small, "oxpen", "diff"))
	})
	b.Run("apply", func(b *testing.B) {
		apply := func(w *harness.World) func() float64 {
			return func() float64 {
				defer w.Run("oxpen", "undo")
				return timed(b, w, "oxpen", "apply")()
			}
		}
		compare(b, "ms", apply(large), apply(small))
	})
}

// The most memory that each command, or any process that it starts, takes for a file of 1 GB.
func BenchmarkMemoryForALargeFile(b *testing.B) {
	w := harness.NewWorld(b)
	w.Run("oxpen", "run", "--", "sh", "-c", "head -c 1073741824 /dev/urandom > large")
	peaks := map[string]float64{}
	for b.Loop() {
		for _, command := range []string{"diff", "apply", "undo"} {
			cmd := w.Command("oxpen", command)
			if err := cmd.Run(); err != nil {
				b.Fatal(command, err)
			}
			peaks[command] = max(peaks[command], float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1000)
		}
	}
	b.ReportMetric(0, "ns/op")
	for command, peak := range peaks {
		b.ReportMetric(peak, command+"-MB")
	}
}

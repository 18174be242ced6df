package bench

import (
	"fmt"
	"os"
	"slices"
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

// sized picks the size of some work. With -short, a benchmark only shows that it still runs.
func sized(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

// A measure takes one figure under a name.
type measure struct {
	name string
	take func() float64
}

// interleave takes the measures in turn, and reports and returns the median of each.
func interleave(b *testing.B, unit string, measures ...measure) map[string]float64 {
	b.Helper()
	for _, m := range measures[:sized(len(measures), 1)] {
		m.take() // a first run copies the checkout and fills the kernel's caches
	}
	figures := map[string][]float64{}
	for b.Loop() {
		for _, m := range measures {
			figures[m.name] = append(figures[m.name], m.take())
		}
	}
	b.ReportMetric(0, "ns/op")
	medians := map[string]float64{}
	for name, values := range figures {
		medians[name] = slices.Sorted(slices.Values(values))[len(values)/2]
		b.ReportMetric(medians[name], name+"-"+unit)
	}
	return medians
}

// compare reports the median of each measure, and the first over the second.
func compare(b *testing.B, unit string, oxpen, baseline func() float64) {
	b.Helper()
	medians := interleave(b, unit, measure{"oxpen", oxpen}, measure{"baseline", baseline})
	b.ReportMetric(medians["oxpen"]/medians["baseline"], "ratio")
}

// timed measures a command in milliseconds.
func timed(b *testing.B, w *harness.World, name string, args ...string) func() float64 {
	b.Helper()
	return func() float64 {
		// The kernel takes the last run's namespaces apart in the background, at the next one's cost.
		time.Sleep(50 * time.Millisecond)
		began := time.Now()
		if err := w.Command(name, args...).Run(); err != nil {
			w.Run(name, args...) // again, to show its output
			b.Fatal(name, err)
		}
		return time.Since(began).Seconds() * 1000
	}
}

// commitFiles adds that many small files to the repository, a hundred to a folder.
func commitFiles(w *harness.World, files int) {
	for i := range files {
		w.Write(fmt.Sprintf("repo/src/%d/%d.txt", i/100, i%100), "1\n2\n3\n")
	}
	w.Shell("git add . && git -c gc.auto=0 -c maintenance.auto=false commit -qm files")
}

// settle writes out what a set-up has left for the disk, so that no measure pays for it.
func settle() {
	if !testing.Short() {
		syscall.Sync()
	}
}

// tenChanges makes a repository of that many files, and a session that has changed ten.
func tenChanges(b *testing.B, files int) *harness.World {
	b.Helper()
	w := harness.NewWorld(b)
	commitFiles(w, files)
	w.Shell("oxpen run -- sh -c 'sed -i s/2/two/ src/?/0.txt; git status'")
	settle()
	return w
}

// The baseline is oxpen in a repository of 1,000 files.
func BenchmarkTenChangesIn100000Files(b *testing.B) {
	large, small := tenChanges(b, sized(100_000, 200)), tenChanges(b, sized(1000, 100))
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
	w.Run("oxpen", "run", "--", "sh", "-c", fmt.Sprintf("head -c %d /dev/urandom > large", sized(1<<30, 1<<20)))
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

package recording

import (
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"
)

func logLines(from, n int) (lines []byte) {
	for i := range n {
		lines = fmt.Appendf(lines, "\x1b[32mok\x1b[m  example.com/shop/part%d \x1b[2m0.%03ds\x1b[m coverage: 81.5%% of statements\r\n", from+i, i)
	}
	return lines
}

// BenchmarkSeek opens a recording and shows a random moment, in one of 100 MB and in one of 1 MB.
func BenchmarkSeek(b *testing.B) {
	var recordings [2]*io.SectionReader
	var seconds [2]int
	for i, size := range []int64{100e6, 1e6} {
		tape := newTape()
		for ; tape.stored().Size() < size; seconds[i]++ {
			tape.show(string(logLines(seconds[i], 50)))
		}
		recordings[i] = tape.end()
	}
	var spent [2]time.Duration
	for rng := rand.New(rand.NewPCG(1, 2)); b.Loop(); {
		for i, from := range recordings {
			began := time.Now()
			frameAt(b, from, noon.Add(time.Duration(1+rng.IntN(seconds[i]))*time.Second))
			spent[i] += time.Since(began)
		}
	}
	b.ReportMetric(spent[0].Seconds()*1000/float64(b.N), "ms/100MB")
	b.ReportMetric(spent[1].Seconds()*1000/float64(b.N), "ms/1MB")
	b.ReportMetric(float64(spent[0])/float64(spent[1]), "ratio")
}

func BenchmarkWrite(b *testing.B) {
	now, output := noon, logLines(0, 50)
	w := NewWriter(Options{Tape: func([]byte) error { return nil }, Offset: func() (int64, error) { return 0, nil }, Now: func() time.Time { return now }})
	for b.SetBytes(int64(len(output))); b.Loop(); {
		w.Terminal(output)
	}
	_ = w.Close() // Tape never fails
}

package cli

import (
	"errors"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/cmd/internal/view"
	"github.com/tpuprobe/tpuprobe/fakes"
	"github.com/tpuprobe/tpuprobe/health"
)

func TestParseKeys(t *testing.T) {
	got := parseKeys("x\x1b[B\x1b[1;5Q\x1bOA\x1b[6~\x1aq\x1b[")
	want := []key{{Key: render.Key{Lines: 1}}, {Key: render.Key{Lines: -1}}, {Key: render.Key{Pages: 1}}, {suspend: true}, {quit: true}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// startStreamer simulates a host, and returns a streamer of it with no wait between frames.
func startStreamer(tb testing.TB, accelerator string, faults ...string) (*fakes.Host, *view.Streamer) {
	host, err := fakes.Start(accelerator, faults...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := host.Close(); err != nil {
			tb.Error(err)
		}
	})
	a := &app{stdout: io.Discard}
	f, err := a.parseViewFlags([]string{"--root", host.Root, "--metrics-addr", host.MetricsAddr, "--libtpu-mode", "off"})
	if err != nil {
		tb.Fatal(err)
	}
	f.host.opts.Env = host.Env()
	st, err := a.newStreamer(tb.Context(), f, 0)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(st.Watcher.Close)
	return host, st
}

// runFrames streams n frames of a busy host, draws each for a terminal, and
// then calls after with its number.
func runFrames(tb testing.TB, n int, after func(int)) *fakes.Host {
	host, st := startStreamer(tb, "v5p-8", "multi-slice")
	st.Style, st.JudgeEvery = render.Style{Terminal: true, Color: true}, 10*time.Millisecond
	screen, done, count := render.NewScreen(st.Stream), errors.New("enough"), 0
	err := st.Run(tb.Context(), func(frame render.Frame) error {
		if len(frame.Snapshot.Usage()) != 4 {
			tb.Fatalf("frame %d lacks devices:\n%s", count, st.Text(frame))
		}
		screen.Show(frame)
		screen.Draw(120, 50)
		count++
		if after(count); count == n {
			return done
		}
		return nil
	})
	if !errors.Is(err, done) {
		tb.Fatal(err)
	}
	return host
}

type footprint struct{ heap, goroutines, files int }

func measureFootprint(t *testing.T) footprint {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	files, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return footprint{int(stats.HeapAlloc), runtime.NumGoroutine(), len(files)}
}

func TestStreamStaysFlat(t *testing.T) {
	const warm = 200
	frames := 4000
	// Under the race detector, all of them would take minutes.
	info, ok := debug.ReadBuildInfo()
	if testing.Short() || ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		frames = 1000
	}
	var early, late footprint
	host := runFrames(t, frames, func(n int) {
		switch n {
		case warm:
			early = measureFootprint(t)
		case frames:
			late = measureFootprint(t)
		}
	})
	t.Logf("after %d frames %+v, after %d %+v", warm, early, frames, late)
	// The margins allow for the last frame's goroutines, which may still be ending.
	// Over 4,000 frames, a leak of 80 bytes in each is beyond them.
	if late.heap > early.heap+256<<10 || late.goroutines > early.goroutines+30 || late.files > early.files+2 {
		t.Error("the stream grows")
	}
	if n := host.Connections(); n != 1 {
		t.Errorf("%d connections, want 1", n)
	}
}

// BenchmarkStreamFrame includes the simulated job's side of each call.
func BenchmarkStreamFrame(b *testing.B) {
	b.ReportAllocs()
	runFrames(b, b.N+1, func(n int) {
		if n == 1 {
			b.ResetTimer()
		}
		if n == b.N+1 {
			b.StopTimer()
		}
	})
}

func TestVerdictIsRenewedWhenAJobComesOrGoes(t *testing.T) {
	host, st := startStreamer(t, "v6e-4")
	st.JudgeEvery = time.Hour
	done, frames, since := errors.New("enough"), 0, time.Time{}
	err := st.Run(t.Context(), func(f render.Frame) error {
		i := slices.IndexFunc(f.Report.Results, func(r health.Result) bool { return r.Rule == "hbm-pressure" })
		if judgesJob := f.Report.Results[i].Status == health.Pass; judgesJob != f.Snapshot.Answered() {
			t.Errorf("frame %d: the job answers: %t, and the verdict has %+v", frames, f.Snapshot.Answered(), f.Report.Results[i])
		}
		switch frames++; frames {
		case 1:
			since = f.Report.Time
		case 20:
			if !f.Report.Time.Equal(since) {
				t.Error("the verdict was renewed with nothing changed")
			}
			return host.StartJob()
		case 40:
			if !f.Snapshot.Answered() {
				t.Error("the job was not noticed")
			}
			return host.StopJob()
		case 60:
			return done
		}
		return nil
	})
	if !errors.Is(err, done) {
		t.Fatal(err)
	}
}

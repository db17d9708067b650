package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A work is a command to time, with the proof that it did its job.
type work struct {
	name  string
	args  []string // with no program, it is left out
	code  int
	shows []string

	ms, cpu, mib []float64
}

func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}

func (w *work) time() float64    { return quantile(w.ms, 0.5) }
func (w *work) cpuTime() float64 { return quantile(w.cpu, 0.5) }
func (w *work) memory() float64  { return quantile(w.mib, 0.5) }

// race runs the works in turn, so that a change in the machine's load hits all alike, and
// none finds the processor's caches as it left them. Each round has another order, as
// the one that follows a large program is slower. The first round reads the files, and does not count.
func (s *stage) race(rounds int, works ...*work) error {
	works = slices.DeleteFunc(works, func(w *work) bool { return w.args[0] == "" })
	order := rand.New(rand.NewPCG(1, 1))
	for range rounds + 1 {
		for _, i := range order.Perm(len(works)) {
			w := works[i]
			if err := s.once(w); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
	}
	for _, w := range works {
		w.ms, w.cpu, w.mib = w.ms[1:], w.cpu[1:], w.mib[1:]
		fmt.Printf("%-44s %9.2f ms  (%.2f to %.2f, %d runs)  %.2f ms of CPU  %.1f MiB\n",
			w.name, w.time(), quantile(w.ms, 0.1), quantile(w.ms, 0.9), rounds, w.cpuTime(), w.memory())
	}
	return nil
}

// once sends the output to files, so that no reader competes for the cores.
func (s *stage) once(w *work) error {
	output, err := os.Create(filepath.Join(s.work, "output"))
	if err != nil {
		return err
	}
	defer output.Close()
	figures, err := os.Create(filepath.Join(s.work, "figures"))
	if err != nil {
		return err
	}
	defer figures.Close()
	cmd := exec.Command(s.spawn(), append([]string{"time"}, w.args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = s.envFor(w.args[0]), output, output, []*os.File{figures}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return err
	}
	text, textErr := os.ReadFile(output.Name())
	line, lineErr := os.ReadFile(figures.Name())
	if code := cmd.ProcessState.ExitCode(); code != w.code || !showsAll(string(text), w.shows) {
		return fmt.Errorf("want exit %d and %q, got exit %d and:\n%s", w.code, w.shows, code, text)
	}
	var ns, cpuNS, kib float64
	_, err = fmt.Sscan(string(line), &ns, &cpuNS, &kib)
	w.ms, w.cpu, w.mib = append(w.ms, ns/1e6), append(w.cpu, cpuNS/1e6), append(w.mib, kib/1024)
	return errors.Join(textErr, lineErr, err)
}

// showsAll takes any run of spaces for one, as the width of a column depends on its other rows.
func showsAll(text string, parts []string) bool {
	text = strings.Join(strings.Fields(text), " ")
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// printRatio leaves out a ratio to a program that is not installed.
func printRatio(what string, v float64, goal string) {
	if !math.IsNaN(v) {
		fmt.Printf("%-58s %7.2f  goal: %s\n", what, v, goal)
	}
}

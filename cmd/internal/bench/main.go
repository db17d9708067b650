// Command bench times whole runs of tpuprobe beside earlier releases, two Go programs that
// do nothing, and the tools that do like work. Use it through make bench.
package main

import (
	"cmp"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed csrc/spawn.c
var spawnSource string

//go:embed standin/libtpu.py
var standInSource []byte

// Options are the same outside the namespaces and inside.
type options struct {
	tags, work, tpuInfo string
	against             []string // the commits of earlier releases
	quick, logsOnly     bool
	stacksOnly          bool
}

func (o options) tpuprobe() string { return filepath.Join(o.work, "tpuprobe") }
func (o options) floor() string    { return filepath.Join(o.work, "floor") }
func (o options) five() string     { return filepath.Join(o.work, "five") }
func (o options) spawn() string    { return filepath.Join(o.work, "spawn") }

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	var o options
	flag.StringVar(&o.tags, "tags", "", "the build tags that tpuprobe was built with")
	flag.Func("against", "also time the releases at these `commits`", func(list string) error {
		o.against = strings.Fields(list)
		return nil
	})
	flag.BoolVar(&o.quick, "quick", false, "few runs and a small load, to see that it works")
	flag.BoolVar(&o.logsOnly, "logs", false, "only time explain")
	flag.BoolVar(&o.stacksOnly, "stacks", false, "only time stacks, and the watch of run")
	flag.StringVar(&o.work, "inside", "", "the work `folder`; bench sets it as it enters its namespaces")
	flag.Parse()
	if flag.NArg() != 1 {
		return errors.New("name tpuprobe's executable")
	}
	if name := os.Getenv("TPU_INFO"); name != "" {
		if o.tpuInfo, err = exec.LookPath(name); err != nil {
			return fmt.Errorf("TPU_INFO: %w", err)
		}
	}
	if o.work != "" {
		s, err := newStage(o)
		if err != nil {
			return err
		}
		if o.stacksOnly {
			return s.compareStacks()
		}
		// The logs come first, while no crowd of processes is there.
		if err := s.compareLogs(); err != nil || o.logsOnly {
			return err
		}
		if err := s.compareSlices(); err != nil {
			return err
		}
		if err := s.compareStacks(); err != nil {
			return err
		}
		return s.compare()
	}

	if o.work, err = os.MkdirTemp("", "tpuprobe-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(o.work)) }()
	cc := exec.Command(cmp.Or(os.Getenv("CC"), "cc"), "-O2", "-o", o.spawn(), "-x", "c", "-")
	cc.Stdin = strings.NewReader(spawnSource)
	built := filepath.Join(o.work, "built") + "/"
	err = runAll(
		cc, exec.Command("go", "build", "-tags", o.tags, "-o", built, "./cmd/internal/bench/floor", "./cmd/internal/bench/five"),
		// A file fresh from the linker is cached in larger pieces, which all count as resident.
		exec.Command("install", built+"floor", built+"five", o.work), exec.Command("install", flag.Arg(0), o.tpuprobe()),
	)
	if err != nil {
		return err
	}
	for _, commit := range o.against {
		if err := o.buildRelease(commit); err != nil {
			return err
		}
	}
	return enterNamespaces(o.work)
}

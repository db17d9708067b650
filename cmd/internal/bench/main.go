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
	"slices"
	"strings"
	"time"
)

//go:embed csrc/spawn.c
var spawnSource string

//go:embed standin/libtpu.py
var standInSource []byte

// Options are the same outside the namespaces and inside.
type options struct {
	tags, work, tpuInfo string
	against             []string // the commits of earlier releases
	only                []string // the names of groups
	quick               bool
}

// A group is the measurements that -only can choose.
type group struct {
	name    string
	compare func(*stage) error
}

// groups run in this order. The busy host is last, as its processes stay.
var groups = []group{
	{"start", (*stage).compareStarts},
	{"idle", (*stage).compareIdle},
	{"logs", (*stage).compareLogs},
	{"slice", (*stage).compareSlices},
	{"stacks", (*stage).compareStacks},
	{"on", (*stage).compareOn},
	{"live", (*stage).compareLive},
	{"busy", (*stage).compareBusy},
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
	for _, g := range groups {
		o.only = append(o.only, g.name)
	}
	all := o.only
	flag.Func("only", "run these `groups` of "+strings.Join(all, ","), func(list string) error {
		o.only = strings.Split(list, ",")
		for _, name := range o.only {
			if !slices.Contains(all, name) {
				return fmt.Errorf("there is no group %q", name)
			}
		}
		return nil
	})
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
		return o.runGroups()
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

func (o options) runGroups() error {
	s, err := newStage(o)
	if err != nil {
		return err
	}
	fmt.Println("Medians, the 10th to 90th percentile, and peak memory")
	if o.tpuInfo == "" {
		fmt.Println("Set TPU_INFO to tpu-info's executable to compare with it.")
	}
	for _, g := range groups {
		if !slices.Contains(o.only, g.name) {
			continue
		}
		fmt.Printf("\n== %s\n", g.name)
		began := time.Now()
		if err := g.compare(s); err != nil {
			return fmt.Errorf("%s: %w", g.name, err)
		}
		fmt.Printf("(%v)\n", time.Since(began).Round(time.Second))
	}
	return nil
}

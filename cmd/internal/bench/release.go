package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func (o options) release(commit string) string { return filepath.Join(o.work, "tpuprobe-"+commit) }

// buildRelease builds an earlier commit with its own Makefile, and installs it beside the other programs.
func (o options) buildRelease(commit string) error {
	tree := filepath.Join(o.work, "tree-"+commit)
	if err := os.Mkdir(tree, 0o755); err != nil {
		return err
	}
	return runAll(
		exec.Command("git", "archive", "--output", tree+".tar", commit),
		exec.Command("tar", "--extract", "--file", tree+".tar", "--directory", tree),
		exec.Command("make", "--directory", tree, "build", "VERSION=0.0.0-g"+commit),
		exec.Command("install", filepath.Join(tree, "bin", "tpuprobe"), o.release(commit)),
	)
}

func runAll(commands ...*exec.Cmd) error {
	for _, cmd := range commands {
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, out)
		}
	}
	return nil
}

// withReleases returns w, and then the same work for each earlier release.
func (o options) withReleases(w *work) []*work {
	works := []*work{w}
	for _, commit := range o.against {
		works = append(works, &work{
			name: strings.Replace(w.name, "tpuprobe", commit, 1),
			args: slices.Concat([]string{o.release(commit)}, w.args[1:]), code: w.code, shows: w.shows,
		})
	}
	return works
}

// printAgainst prints how the first of the works of withReleases compares with the others.
func (o options) printAgainst(what string, works []*work) {
	for i, commit := range o.against {
		printRatio(fmt.Sprintf("%s / release %s: time", what, commit), works[0].time()/works[i+1].time(), "at most 1")
	}
}

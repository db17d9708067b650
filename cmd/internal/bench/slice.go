package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// compareSlices times slice on a full pod, and weighs it on the most hosts that it takes.
func (s *stage) compareSlices() (err error) {
	sizes, rounds := []int{2304, 16384}, 5
	if s.quick {
		sizes, rounds = []int{4, 16}, 1
	}
	var works []*work
	for _, hosts := range sizes {
		dir := filepath.Join(s.work, "slice"+strconv.Itoa(hosts))
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
		if err := s.writeSlice(dir, hosts); err != nil {
			return err
		}
		works = append(works, &work{
			name: fmt.Sprintf("tpuprobe slice, %d hosts", hosts), args: []string{s.tpuprobe(), "slice", dir},
			shows: []string{fmt.Sprintf(" %d hosts: ", hosts)},
		})
	}
	pods := s.withReleases(works[0])
	files, _ := filepath.Glob(filepath.Join(works[0].args[2], "*")) // the pattern is well formed
	jq, _ := exec.LookPath("jq")
	theirs := &work{name: "jq empty", args: append([]string{jq, "empty"}, files...)}
	if err := errors.Join(s.race(rounds, append(pods, theirs)...), s.race(1, works[1])); err != nil {
		return err
	}
	s.printAgainst("slice of a pod", pods)
	if jq != "" {
		printRatio("jq empty / slice of a pod: time", theirs.time()/works[0].time(), "at least 3")
	}
	printRatio("slice of the most hosts: MiB", works[1].memory(), "under 256")
	return nil
}

// writeSlice saves this host's snapshot as that of each worker. All have the
// whole list of hosts, up to a pod's; more hosts are several slices.
func (s *stage) writeSlice(dir string, hosts int) error {
	perSlice := hosts
	if hosts > 2304 {
		perSlice = 2048
	}
	cmd := exec.Command(s.tpuprobe(), "snapshot", "--libtpu-mode", "off")
	cmd.Env = append(s.workerEnv(perSlice), "MEGASCALE_SLICE_ID=@slice", fmt.Sprint("MEGASCALE_NUM_SLICES=", hosts/perSlice))
	saved, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("snapshot: %w", err)
	}
	err = os.Mkdir(dir, 0o755)
	for i := 0; i < hosts && err == nil; i++ {
		text := strings.NewReplacer("@worker", strconv.Itoa(i%perSlice), "@slice", strconv.Itoa(i/perSlice)).Replace(string(saved))
		err = os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), []byte(text), 0o644)
	}
	return err
}

// workerEnv makes this host the worker "@worker" of so many.
func (s *stage) workerEnv(hosts int) []string {
	names := make([]string, hosts)
	for i := range names {
		names[i] = fmt.Sprintf("10.130.%d.%d", i/250, i%250+1)
	}
	return append(slices.Clone(s.env), "TPU_WORKER_ID=@worker", "TPU_WORKER_HOSTNAMES="+strings.Join(names, ","))
}

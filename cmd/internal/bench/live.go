package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// These stand in for ssh. Hundreds of real agents would fill this machine's cores and answer
// late, and the view would seem cheaper for it. So one answers once, and the hosts repeat that.
const (
	recordingSSH = `#!/bin/sh
cd "${0%/*}" && ../tpuprobe on-agent . | tee recorded
`
	replayingSSH = `#!/bin/sh
cd "${0%/*}" && shift $(($# - 2)) || exit
whole=$(grep ' answer ' recorded | sed "s/@worker/$1/g")
brief=$(printf '%s\n' "$whole" | sed 's/,"Snapshot":.*/}/')
grep ' ready' recorded
while read -r question; do
	case $question in
	*'"Brief":true'*) printf '%s\n' "$brief" ;;
	*) printf '%s\n' "$whole" ;;
	esac
	echo >>answers
done
`
)

// compareLive watches the live view of a slice, which asks each host once a second.
func (s *stage) compareLive() error {
	hosts, settle, window := 256, 10*time.Second, 30*time.Second
	if s.quick {
		hosts, settle, window = 4, time.Second, 2*time.Second
	}
	dir := filepath.Join(s.work, "live")
	ssh, path := filepath.Join(dir, "ssh"), "PATH="+dir+":"+os.Getenv("PATH")
	record := exec.Command(s.tpuprobe(), "--on=ssh:0")
	record.Env = append(s.workerEnv(hosts), path)
	err := errors.Join(
		os.Mkdir(dir, 0o755), os.WriteFile(ssh, []byte(recordingSSH), 0o755),
		runAll(record), os.WriteFile(ssh, []byte(replayingSSH), 0o755),
	)
	if err != nil {
		return err
	}
	workers := make([]string, hosts)
	for i := range workers {
		workers[i] = strconv.Itoa(i)
	}
	view := &resident{
		name: fmt.Sprintf("tpuprobe --on --streaming, %d hosts", hosts),
		args: []string{s.tpuprobe(), "--streaming", "--rate=1", "--on=ssh:" + strings.Join(workers, ",")},
		env:  []string{path}, shows: fmt.Sprintf(", %d hosts duty", hosts),
	}
	if err := s.watch(settle, window, view); err != nil {
		return err
	}
	answers, err := os.ReadFile(filepath.Join(dir, "answers"))
	if err != nil {
		return err
	}
	printRatio("view of a slice: answers a second, of each host", float64(len(answers))/float64(hosts)/(settle+window).Seconds(), "1")
	printRatio("view of a slice: percent of a core", view.msPerSecond/10, "under 10")
	printRatio("view of a slice: MiB", view.mib, "under 100")
	return nil
}

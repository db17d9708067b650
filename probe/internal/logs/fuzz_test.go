package logs

import (
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/probetest"
	"github.com/tpuprobe/tpuprobe/probe/logs/input"
)

func FuzzLogs(f *testing.F) {
	f.Add("Memory cgroup out of memory: Killed process 9 (vbar_control_ag)")
	f.Add("F0301 12:00:00 x.cc:1] Failed to establish SliceBuilder grpc channel\x1b[2J\n")
	f.Fuzz(func(t *testing.T, text string) {
		event, _ := kernelEventOf(input.KernelRecord{Time: booted, Text: text})
		probetest.Savable(t, event)
		probetest.Savable(t, facts.Part(excerpt(strings.NewReader(text))))
	})
}

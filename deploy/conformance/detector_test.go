package conformance

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/node-problem-detector/pkg/custompluginmonitor/plugin"
	"k8s.io/node-problem-detector/pkg/custompluginmonitor/types"
)

const (
	resultsInARow = 3
	allWell       = "TPUUnhealthy=False \nTPUProbeFailing=False \n"
)

// A detector is the detector's pod, with its volumes mounted.
type detector struct{ pod }

func startDetector(t *testing.T, p pod) detector {
	t.Helper()
	if r := p.initialize(t); r.code != 0 {
		t.Fatal(r)
	}
	p.mount(t, p.Containers[0])
	return detector{p}
}

// round has node-problem-detector's own plugin runner run each rule once, in the
// container, and returns a line of CONDITION=STATUS MESSAGE for each.
func (d detector) round(t *testing.T) string {
	t.Helper()
	config := monitorConfig(t)
	for _, rule := range config.Rules {
		cmd := d.command(d.Containers[0], append([]string{rule.Path}, rule.Args...)...)
		rule.Path, rule.Args = "/usr/bin/env", slices.Concat([]string{"-i"}, cmd.Env, cmd.Args)
	}
	runner := plugin.NewPlugin(config)
	go runner.Run()
	defer runner.Stop()
	var lines string
	for range config.Rules {
		got := <-runner.GetResultChan()
		status := map[types.Status]string{types.OK: "False", types.NonOK: "True", types.Unknown: "Unknown"}[got.ExitStatus]
		lines += fmt.Sprintf("%s=%s %s\n", got.Rule.Condition, status, got.Message)
	}
	return lines
}

// settle returns the conditions after as many rounds as it takes to change them.
func (d detector) settle(t *testing.T) (last string) {
	t.Helper()
	for range resultsInARow {
		last = d.round(t)
	}
	return last
}

func TestDetectorPlugin(t *testing.T) {
	parallel(t)
	sandboxed(t, []string{"kubectl"}, func() {
		for _, tt := range []struct {
			name, accelerator string
			faults            []string
			want              string
		}{
			{"idle", "v6e-4", nil, allWell},
			{"a hung job", "v5p-8", []string{"multislice-hang"}, allWell},
			{"the agent restarts", "v6e-4", []string{"agent-down"}, allWell},
			{"dead chip", "v4-8", []string{"dead-chip"}, "TPUUnhealthy=True chip-status: "},
			{"no driver", "v6e-8", []string{"no-driver"}, "TPUUnhealthy=True driver-bound: "},
			{"a read hangs", "v6e-4", []string{"stuck-sysfs"}, "TPUUnhealthy=False \nTPUProbeFailing=True chip-status: "},
			{"unreadable bus", "v6e-4", []string{"no-sysfs"}, "TPUUnhealthy=False \nTPUProbeFailing=True chips-present: "},
		} {
			t.Run(tt.name, func(t *testing.T) {
				d := startDetector(t, daemonSetPod(t, "tpuprobe-detector", startHost(t, tt.accelerator, tt.faults...)))
				for range resultsInARow - 1 {
					contains(t, d.round(t), allWell)
				}
				contains(t, d.round(t), tt.want)
			})
		}

		t.Run("a typo in the config neither sets nor clears the condition", func(t *testing.T) {
			h := startHost(t, "v6e-4")
			d := startDetector(t, daemonSetPod(t, "tpuprobe-detector", h))
			config := filepath.Join(d.volumes["config"], "config.yaml")
			write(t, config, "expect_chip: 4\n")
			contains(t, d.settle(t), "TPUUnhealthy=False \nTPUProbeFailing=True ", "config")
			write(t, config, "")
			h.loseNode(t)
			contains(t, d.settle(t), "TPUUnhealthy=True device-nodes: ", "TPUProbeFailing=False")
			write(t, config, "expect_chip: 4\n")
			must(t, "find", d.volumes["results"], "-type", "f", "-delete") // as in a new pod
			contains(t, d.settle(t), "TPUUnhealthy=True device-nodes: ", "TPUProbeFailing=True")
		})

		t.Run("a fault that came back after a reboot stays until the repair", func(t *testing.T) {
			h := startHost(t, "v4-8")
			d := startDetector(t, daemonSetPod(t, "tpuprobe-detector", h))
			for range 2 {
				h.reboot(t)
				revive := h.killChip(t)
				d.round(t)
				revive()
			}
			contains(t, d.settle(t), "TPUUnhealthy=True fault-repeats: ", "--acknowledge")
			// In the other DaemonSet's pod, as both have one memory.
			p := daemonSetPod(t, "tpuprobe", h)
			unmount := p.mount(t, p.Containers[0])
			succeed(t, p.command(p.Containers[0], "tpuprobe", "history", "--state=/host/var/lib/tpuprobe", "--acknowledge"))
			unmount()
			contains(t, d.settle(t), allWell)
		})

		t.Run("a mended chip keeps the condition through its probation", func(t *testing.T) {
			h := startHost(t, "v4-8")
			d := startDetector(t, daemonSetPod(t, "tpuprobe-detector", h))
			revive := h.killChip(t)
			contains(t, d.settle(t), "TPUUnhealthy=True chip-status: ", "; ends ")
			revive()
			contains(t, d.settle(t), "TPUUnhealthy=True chip-status: ", "; ends ")
			write(t, filepath.Join(d.volumes["config"], "config.yaml"), noProbation)
			contains(t, d.settle(t), allWell)
		})

		t.Run("with the links component, a dead link sets the condition", func(t *testing.T) {
			h := startHost(t, "v5p-8", "ici-down")
			p := daemonSetPodIn(t, withComponent(t, "links"), "tpuprobe-detector", h)
			copier := p.InitContainers[slices.IndexFunc(p.InitContainers, func(c corev1.Container) bool { return c.Name == "libtpu" })]
			// The simulated host's libtpu stands for the one in the site's image.
			libtpu := strings.TrimSpace(must(t, "find", h.root, "-name", "libtpu.so", "-print", "-quit"))
			must(t, "install", "-D", libtpu, copier.Command[len(copier.Command)-2])
			must(t, "cp", libtpu+".settings", filepath.Join(p.volumes["bin"], "libtpu.so.settings"))
			d := startDetector(t, p)
			contains(t, d.settle(t), "TPUUnhealthy=True ici-links: ")

			// It stays when the links can no longer be seen.
			write(t, filepath.Join(p.volumes["config"], "config.yaml"), noProbation)
			write(t, filepath.Join(p.volumes["bin"], "libtpu.so"), "")
			forgetSDKReading(t, h.state())
			contains(t, d.settle(t), "TPUUnhealthy=True ici-links: ")
		})
	})
}

// withComponent returns a copy of the manifests that has a component switched on.
func withComponent(t *testing.T, name string) string {
	t.Helper()
	folder := t.TempDir()
	check(t, os.CopyFS(folder, os.DirFS(manifests)))
	path := filepath.Join(folder, "kustomization.yaml")
	write(t, path, strings.Replace(read(t, path), "# - "+name, "  - "+name, 1))
	return folder
}

// monitorConfig reads the file that the mounted pod has.
func monitorConfig(t *testing.T) types.CustomPluginConfig {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(read(t, "/config/tpuprobe-monitor.json")))
	decoder.DisallowUnknownFields() // the detector would ignore a misspelt key
	var config types.CustomPluginConfig
	check(t, decoder.Decode(&config))
	check(t, config.ApplyConfiguration())
	check(t, config.Validate())
	return config
}

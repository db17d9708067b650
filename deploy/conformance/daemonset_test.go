package conformance

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// serveURL is where the DaemonSet's pod answers.
const serveURL = "http://" + podIP + ":8441"

func TestDaemonSetsAgree(t *testing.T) {
	parallel(t)
	sandboxed(t, []string{"kubectl"}, func() {
		// Workload Identity answers a pod with 404, and one on the node's network gets the real server.
		const nodeServer, podServer = "127.0.0.1:8470", "127.0.0.1:8471"
		var poolChips atomic.Int32
		listen(t, podServer, http.NotFound)
		listen(t, nodeServer, func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasSuffix(r.URL.Path, "/kube-labels") {
				http.NotFound(w, r)
				return
			}
			fmt.Fprintf(w, "cloud.google.com/gke-accelerator-count=%d,cloud.google.com/gke-tpu-accelerator=tpu-v6e-slice", poolChips.Load())
		})
		const silence = "silences: [{rule: device-nodes, hosts: ['gke-tpu-*'], reason: known}]\n"

		for _, tt := range []struct {
			name, accelerator, fault string
			poolChips                int32
			config, fails            string
		}{
			{"a pool of four chips", "v6e-4", "containers-only", 4, "", ""},
			{"a pool of eight", "v6e-8", "containers-only", 8, "", ""},
			{"a node of that pool that boots with four", "v6e-4", "containers-only", 8, "", "chips-count: "},
			{"a fault", "v6e-4", "node-is-directory", 4, "", "device-nodes: "},
			{"a silence by the node's name", "v6e-4", "node-is-directory", 4, silence, ""},
			{"an agent out of reach", "v6e-4", "agent-down", 4, "", ""},
		} {
			t.Run(tt.name, func(t *testing.T) {
				poolChips.Store(tt.poolChips)
				h := startHost(t, tt.accelerator, tt.fault)
				configured := func(name string) pod {
					p := daemonSetPod(t, name, h)
					p.env = append(p.env, "GCE_METADATA_HOST="+map[bool]string{true: nodeServer, false: podServer}[p.HostNetwork])
					project(t, p.volumes["config"], map[string]string{"config.yaml": tt.config})
					return p
				}
				condition, ready := allWell, "ready: "
				if tt.fails != "" {
					condition, ready = "TPUUnhealthy=True "+tt.fails, "not ready: "+tt.fails
				}
				t.Run("detector", func(t *testing.T) {
					contains(t, startDetector(t, configured("tpuprobe-detector")).settle(t), condition)
				})
				p := configured("tpuprobe")
				p.mount(t, p.Containers[0])
				daemon(t, p.command(p.Containers[0]))
				await(t, func() string { return "^" + fetch(serveURL+"/readyz")() }, "^"+ready)
				contains(t, fetch(serveURL+"/metrics")(), `host="`+gkeNode+`"`)
			})
		}
	})
}

// startHolder starts a real process of an ordinary user that holds a chip of h,
// and returns its pid. It has h's /dev as its own, as a container would.
// With a socket, it also has that, and the network of the job's pod.
func startHolder(t *testing.T, h host, socket *os.File) int {
	t.Helper()
	cmd := command(nil, append([]string{"unshare", "--mount", "sh", "-c",
		`mount --bind "$0/dev" /dev && exec "$@" 9</dev/vfio/0`, h.root}, confined(4242, nil, "sleep", "infinity")...)...)
	if socket != nil {
		cmd = command(nil, append([]string{"nsenter", "--net=" + jobNetwork}, cmd.Args...)...)
		cmd.ExtraFiles = []*os.File{socket}
	}
	daemon(t, cmd)
	await(t, func() string { return read(t, fmt.Sprintf("/proc/%d/comm", cmd.Process.Pid)) }, "sleep")
	return cmd.Process.Pid
}

// holders returns the pids of the holders in a snapshot.
func holders(t *testing.T, snapshot string) []int {
	t.Helper()
	var s struct {
		Processes struct {
			Value struct{ Holders []struct{ PID int } }
		}
	}
	check(t, json.Unmarshal([]byte(snapshot), &s))
	var pids []int
	for _, holder := range s.Processes.Value.Holders {
		pids = append(pids, holder.PID)
	}
	return pids
}

// The kernel decides this one: /proc is real, and so is the holder.
func TestDaemonSetNeedsEachCapabilityAndNoMore(t *testing.T) {
	parallel(t)
	sandboxed(t, []string{"kubectl"}, func() {
		h := startHost(t, "v6e-4")
		pid := startHolder(t, h, nil)
		p := daemonSetPod(t, "tpuprobe", h)
		p.volumes["proc"] = "/proc"
		c := p.Containers[0]
		p.mount(t, c)
		seen := func(capabilities []corev1.Capability) bool {
			c := *c.DeepCopy()
			c.SecurityContext.Capabilities.Add = capabilities
			defer daemon(t, p.command(c))()
			await(t, fetch(serveURL+"/metrics"), "\ntpuprobe_ready 1")
			return slices.Contains(holders(t, fetch(serveURL+"/snapshot")()), pid)
		}
		all := c.SecurityContext.Capabilities.Add
		if !seen(all) {
			t.Errorf("with %v, another user's holder is not seen", all)
		}
		for i, capability := range all {
			if seen(slices.Delete(slices.Clone(all), i, i+1)) {
				t.Errorf("%s is not needed", capability)
			}
		}
	})
}

func TestDaemonSetJudgesHardwareWithoutSeeingProcesses(t *testing.T) {
	parallel(t)
	sandboxed(t, []string{"kubectl"}, func() {
		h := startHost(t, "v6e-4")
		p := daemonSetPod(t, "tpuprobe", h)
		p.env = append(p.env, "TPUPROBE_INTERVAL=500ms")
		c := p.Containers[0]
		c.SecurityContext.Capabilities.Add = nil
		c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == "proc" })
		p.mount(t, c)
		daemon(t, p.command(c))
		await(t, fetch(serveURL+"/readyz"), "ready: ok: ")
		h.loseNode(t)
		await(t, fetch(serveURL+"/readyz"), "not ready: device-nodes: ")
	})
}

func TestAutopilotJudgesTheChipsFromSysAlone(t *testing.T) {
	parallel(t)
	sandboxed(t, []string{"kubectl"}, func() {
		for fault, want := range map[string]string{"job": "ready: ok: ", "no-driver": "not ready: driver-bound: "} {
			t.Run(fault, func(t *testing.T) {
				h := startHost(t, "v6e-8", fault)
				p := daemonSetPodIn(t, manifests+"/autopilot", "tpuprobe", h)
				const root = "/run/container" // which has the node's /sys, and nothing else of it
				must(t, "mkdir", "-p", root+"/sys", root+"/dev", root+"/proc")
				must(t, "mount", "--bind", h.root+"/sys", root+"/sys")
				defer must(t, "umount", "--lazy", root+"/sys")
				p.env = []string{"TPUPROBE_ROOT=" + root}
				daemon(t, p.command(p.Containers[0]))
				await(t, fetch(serveURL+"/readyz"), want)
			})
		}
	})
}

func TestDaemonSetFindsAJobInItsOwnPod(t *testing.T) {
	parallel(t)
	sandboxed(t, []string{"kubectl"}, func() {
		h := startHost(t, "v6e-4", "job")
		const given = "TPUPROBE_METRICS_ADDR="
		i := slices.IndexFunc(h.env, func(e string) bool { return strings.HasPrefix(e, given) })
		startHolder(t, h, listenInJobPod(t, strings.TrimPrefix(h.env[i], given)))
		h.env = slices.Delete(h.env, i, i+1)

		p := daemonSetPod(t, "tpuprobe", h)
		p.volumes["proc"] = "/proc"
		p.env = append(p.env, "TPUPROBE_INTERVAL=500ms")
		p.mount(t, p.Containers[0])
		daemon(t, p.command(p.Containers[0]))
		await(t, fetch(serveURL+"/metrics"), `tpuprobe_duty_cycle_ratio{device="3"} 0.9`)
		contains(t, fetch(serveURL+"/snapshot")(), jobIP+":8431")
	})
}

package conformance

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// startDevicePlugin serves one device's figures where GKE's plugin does.
func startDevicePlugin(t *testing.T) {
	t.Helper()
	const labels = `{accelerator_id="77-0",make="cloud-tpu",model="tpu-v4-podslice",tpu_topology="2x2x1"}`
	listen(t, nodeIP+":2112", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "tensorcore_utilization_node"+labels+" 41\nmemory_bandwidth_utilization_node"+labels+" 25\n")
	})
}

type relabeling struct {
	Action, Regex, TargetLabel string
	SourceLabels               []string
}

type endpoint struct {
	Port                                             string
	Relabelings, MetricRelabelings, MetricRelabeling []relabeling
}

// scrapeJob returns the job that an operator would make of a monitor, for a pod on a GKE node.
// It fails unless the monitor selects the DaemonSet's pods and names their port.
func scrapeJob(t *testing.T, file string, p pod) string {
	t.Helper()
	var monitor struct {
		Spec struct {
			Selector                       struct{ MatchLabels map[string]string }
			PodMetricsEndpoints, Endpoints []endpoint
		}
	}
	check(t, yaml.Unmarshal([]byte(read(t, filepath.Join(manifests, "operators", file))), &monitor))
	for name, value := range monitor.Spec.Selector.MatchLabels {
		contains(t, read(t, manifests+"/daemonset.yaml"), "      labels:\n        "+name+": "+value+"\n")
	}
	e := append(monitor.Spec.PodMetricsEndpoints, monitor.Spec.Endpoints...)[0]
	var target string
	for _, port := range p.Containers[0].Ports {
		if port.Name == e.Port {
			target = fmt.Sprintf("%s:%d", podIP, port.ContainerPort)
		}
	}
	configs := func(rules []relabeling) (list string) {
		for _, r := range rules {
			regex := ""
			if r.Regex != "" {
				regex = fmt.Sprintf(", regex: %q", r.Regex)
			}
			list += fmt.Sprintf("{action: %s, source_labels: [%s], target_label: %s%s},", r.Action, strings.Join(r.SourceLabels, ","), r.TargetLabel, regex)
		}
		return list
	}
	return fmt.Sprintf("- {job_name: %s, static_configs: [{targets: [%q], labels: {node: %s, __meta_kubernetes_pod_node_name: %[3]s}}],"+
		" relabel_configs: [%s], metric_relabel_configs: [%s]}\n",
		file, target, gkeNode, configs(e.Relabelings), configs(append(e.MetricRelabelings, e.MetricRelabeling...)))
}

func TestPrometheusAnswersTheDashboard(t *testing.T) {
	parallel(t)
	sandboxed(t, []string{"prometheus", "kubectl"}, func() {
		startDevicePlugin(t)
		h := startHost(t, "v6e-4", "job")
		h.loseNode(t) // for the panels on findings
		p := daemonSetPod(t, "tpuprobe", h)
		p.env = append(p.env, "TPUPROBE_INTERVAL=1s")
		p.mount(t, p.Containers[0])
		daemon(t, p.command(p.Containers[0]))

		// A second host vanishes, for the panels on those.
		lost := serve(t, startHost(t, "v6e-4"), "lost", 8450)
		startPrometheus(t, "global: {scrape_interval: 2s, evaluation_interval: 2s}\nrule_files: ["+alertRules+"]\nscrape_configs:\n"+
			scrapeJob(t, "pod-monitor.yaml", p)+scrapeJob(t, "pod-monitoring.yaml", p)+
			"- {job_name: lost, static_configs: [{targets: ['"+lost.address+"']}]}\n")
		await(t, query(`tpuprobe:host{host="lost"}`), `"value":[`)
		lost.stop()
		const slice = "gke-tpu-1a2b3c4d"
		await(t, query(`count(tpuprobe_info{slice="`+slice+`", accelerator="v6e-4"})`), `,"2"]`)
		await(t, query("tpuprobe_tensorcore_utilization_ratio"), `,"0.41"]`)

		var dashboard struct {
			Panels []struct {
				Title   string
				Targets []struct{ Expr string }
			}
		}
		check(t, json.Unmarshal([]byte(read(t, "../grafana/dashboard.json")), &dashboard))
		if len(dashboard.Panels) == 0 {
			t.Fatal("the dashboard has no panels")
		}
		for _, panel := range dashboard.Panels {
			t.Run(panel.Title, func(t *testing.T) {
				for _, target := range panel.Targets {
					// Without its default, a query on a misspelt metric has no answer.
					expr := strings.NewReplacer("$slice", slice+"|slice-of-lost", "$__range", "1h", " or vector(0)", "").Replace(target.Expr)
					await(t, query(expr), `"status":"success"`, `"value":[`)
				}
			})
		}
	})
}

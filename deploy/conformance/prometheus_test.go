package conformance

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const alertRules = "/usr/share/tpuprobe/prometheus/alerts.yaml"

func lint(t *testing.T, page string) {
	t.Helper()
	contains(t, page, "tpuprobe_status{")
	cmd := exec.Command("promtool", "check", "metrics")
	cmd.Stdin = strings.NewReader(page)
	if r := run(t, cmd); r != (result{}) {
		t.Errorf("promtool check metrics: %v", r)
	}
}

// alerts checks that a page which stays the same for 70 minutes fires just
// these alerts. It ties the rules to the names and labels that the binary writes.
func alerts(t *testing.T, page string, want ...string) {
	t.Helper()
	test := "rule_files: [" + alertRules + "]\nevaluation_interval: 5m\ntests:\n- interval: 1m\n  input_series:\n"
	rules := read(t, alertRules)
	for line := range strings.Lines(page) {
		// promtool is slow to load the series that no rule reads.
		if name := line[:max(0, strings.IndexAny(line, "{ "))]; !strings.HasPrefix(name, "tpuprobe_") || !strings.Contains(rules, name) {
			continue
		}
		i := strings.LastIndexByte(line, ' ')
		series, values := line[:i], strings.TrimSpace(line[i:])+"x70"
		if strings.HasPrefix(series, "tpuprobe_last_run_timestamp_seconds") {
			values = "0+60x70" // promtool's clock starts at zero
		}
		test += fmt.Sprintf("  - {series: %q, values: %q}\n", series, values)
	}
	test += "  promql_expr_test:\n  - eval_time: 70m\n    expr: group by (alertname) (ALERTS)\n    exp_samples:\n"
	for _, name := range want {
		test += fmt.Sprintf("    - {labels: '{alertname=%q}', value: 1}\n", name)
	}
	path := filepath.Join(t.TempDir(), "test.yaml")
	write(t, path, test)
	must(t, "promtool", "test", "rules", path)
}

func TestPromtool(t *testing.T) {
	parallel(t)
	sandboxed(t, []string{"promtool", "amtool"}, func() {
		must(t, "promtool", "check", "rules", "--lint-fatal", alertRules)
		must(t, "promtool", "test", "rules", "../prometheus/alerts_test.yaml")
		must(t, "amtool", "check-config", alertRoutes)
		contains(t, read(t, "../../docs/rollout.md"), "\n## Runbook\n")
		for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, alertRules), -1) {
			contains(t, read(t, "../../docs/rollout.md"), "`"+alert[1]+"`")
		}
		var seen string

		for _, tt := range []struct {
			name, accelerator string
			faults            []string
			want              []string
		}{
			{"idle", "v6e-4", nil, nil},
			{"busy", "v6e-4", []string{"job"}, nil},
			{"two devices to a chip", "tpu7x-8", []string{"job"}, nil},
			{"latency distributions", "v5p-8", []string{"multi-slice"}, nil},
			{"two ports with the same devices", "v6e-4", []string{"two-ports"}, nil},
			{"a job's warning", "v6e-4", []string{"hbm-full"}, nil},
			{"a hung job", "v5p-8", []string{"multislice-hang"}, nil},
			{"preemption", "v5e-4", []string{"maintenance-due-preempted"}, []string{"TPUSliceEnding"}},
			{"no libtpu", "v6e-8", []string{"containers-only"}, []string{"TPURuleUnchecked"}},
			{"dead chip", "v4-8", []string{"dead-chip"}, []string{"TPUSliceFault"}},
			{"unreadable bus", "v6e-4", []string{"no-sysfs"}, []string{"TPUHealthUnknown"}},
		} {
			t.Run(tt.name, func(t *testing.T) {
				h := startHost(t, tt.accelerator, tt.faults...)
				h.env = h.with("TPUPROBE_METADATA=true", "TPUPROBE_TIMEOUT=2m")
				daemon(t, command(h.env, "tpuprobe", "serve"))
				for _, page := range []string{
					run(t, command(h.env, "tpuprobe", "check", "-o", "prometheus")).stdout,
					await(t, fetch("http://127.0.0.1:8441/metrics"), "tpuprobe_status{"),
				} {
					lint(t, page)
					alerts(t, page, tt.want...)
					seen += page
				}
			})
		}
		contains(t, seen, regexp.MustCompile(`tpuprobe_\w+`).FindAllString(read(t, alertRules), -1)...)
	})
}

func TestNodeExporter(t *testing.T) {
	parallel(t)
	sandboxed(t, []string{"prometheus-node-exporter"}, func() {
		const unit, folder = "tpuprobe-textfile.service", "/var/lib/prometheus/node-exporter"
		const exporterUser = 4242
		must(t, "chown", fmt.Sprint(exporterUser), folder)
		daemon(t, command(nil, confined(exporterUser, nil, "prometheus-node-exporter", "--web.listen-address=127.0.0.1:9100",
			"--collector.disable-defaults", "--collector.textfile", "--collector.textfile.directory="+folder)...))
		scrape := fetch("http://127.0.0.1:9100/metrics")
		await(t, scrape, "node_textfile_scrape_error 0")

		h := startHost(t, "v6e-4", "job")
		refresh := func() string {
			if r := run(t, execStart(t, unit, h.env)); !succeeded(t, unit, r.code) || r.stdout != "" {
				t.Fatal(r)
			}
			glob(t, folder+"/*tpuprobe*", 1)
			return scrape()
		}
		contains(t, refresh(), "node_textfile_scrape_error 0", "tpuprobe_chips 4\n",
			`tpuprobe_status{profile="cron",status="pass"} 1`, `tpuprobe_hbm_usage_bytes{device="3"`)
		h.loseNode(t)
		contains(t, refresh(), "node_textfile_scrape_error 0",
			`tpuprobe_status{profile="cron",status="pass"} 0`, `tpuprobe_rule_status{profile="cron",rule="device-nodes",status="fail"} 1`)
	})
}

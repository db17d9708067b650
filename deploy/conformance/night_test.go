package conformance

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
)

const alertRoutes = "/usr/share/tpuprobe/prometheus/alertmanager.yaml"

// An operator's night on real Slurm, Prometheus and Alertmanager, with the shipped files and
// shortened timers. Of 64 nodes, three have a slurmd and a serve of their own.
func TestNight(t *testing.T) {
	parallel(t)
	for name, trial := range map[string]bool{"draining": false, "trial": true} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			sandboxed(t, append([]string{"prometheus", "prometheus-alertmanager"}, slurmTools...), func() {
				n := startNight(t, trial)
				n.aChipDies(t)
				n.aChipFlaps(t)
				n.aNodeIsRepaired(t)
				n.aBadImageSpreads(t)
				n.aHostVanishes(t)
				n.morning(t)
			})
		})
	}
}

type night struct {
	trial   bool
	cluster cluster
	hosts   map[node]*servedHost
	fleet   *fleet
	syslog  func() string
	repair  func() // of the chip that dies
	// Each has a line for each notification.
	pages, warnings func() string
}

// A servedHost is a simulated host on which serve runs.
type servedHost struct {
	host
	address string
	stop    func() int
}

func serve(t *testing.T, h host, name node, port int) *servedHost {
	t.Helper()
	address := fmt.Sprint("127.0.0.1:", port)
	env := h.with("TPUPROBE_STATE="+h.state(), "TPUPROBE_LISTEN="+address, "TPUPROBE_INTERVAL=1s", "TPUPROBE_TIMEOUT=30s",
		"TPUPROBE_NODE_NAME="+string(name), "TPUPROBE_SLICE_NAME=slice-of-"+string(name))
	return &servedHost{h, address, daemon(t, execStart(t, "tpuprobe-serve.service", env))}
}

func (h *servedHost) metrics() string { return fetch("http://" + h.address + "/metrics")() }

func chipStatus(status string) string {
	return `tpuprobe_rule_status{profile="cron",rule="chip-status",status="` + status + `"} 1`
}

func startNight(t *testing.T, trial bool) *night {
	t.Helper()
	n := &night{trial: trial, hosts: map[node]*servedHost{}, syslog: startSyslog(t, "tpuprobe: ")}
	n.cluster = cluster{real: []node{"dies", "flaps", "sound"}, simulated: numbered("sim", 61), interval: 5}
	separateNodes(t)
	for i, name := range n.cluster.real {
		n.hosts[name] = serve(t, startHost(t, "v4-8"), name, 8441+i)
		name.becomes(t, n.hosts[name].host, "PROVE=yes", "TPUPROBE_ACTIVE_HBM=1MiB", fmt.Sprint("DRY_RUN=", trial))
	}
	n.cluster.start(t)
	n.fleet = startFleet(t, await(t, n.hosts["sound"].metrics, `status="pass"} 1`), len(n.cluster.simulated))
	n.pages, n.warnings = startAlertmanager(t)

	shorten := strings.NewReplacer(" for: 1m", " for: 2s", " for: 2m", " for: 10s", " for: 5m", " for: 4s", " for: 30m", " for: 20s")
	dir := t.TempDir()
	write(t, dir+"/alerts.yaml", shorten.Replace(read(t, alertRules)))
	startPrometheus(t, fmt.Sprintf(`
global: {scrape_interval: 2s, evaluation_interval: 2s}
rule_files: [%s/alerts.yaml]
alerting: {alertmanagers: [{static_configs: [{targets: ["127.0.0.1:9093"]}]}]}
scrape_configs:
  - {job_name: real, static_configs: [{targets: [%q, %q, %q]}]}
  - {job_name: simulated, honor_labels: true, static_configs: [{targets: [%q]}]}
`, dir, n.hosts["dies"].address, n.hosts["flaps"].address, n.hosts["sound"].address, fleetAddress))
	await(t, query("count(tpuprobe:host)"), `,"64"]`)
	return n
}

// drains and resumes return how the log tells of those.
func (n *night) drains(name node) string {
	if n.trial {
		return "would have drained " + string(name) + " "
	}
	return ": draining " + string(name) + ": "
}

func (n *night) resumes(name node) string {
	if n.trial {
		return "would have resumed " + string(name) + " "
	}
	return ": resuming " + string(name) + ": "
}

// hasDrained checks how many nodes Slurm holds, which in a trial is none.
func (n *night) hasDrained(t *testing.T, want int) {
	t.Helper()
	if n.trial {
		want = 0
	}
	await(t, func() string { return fmt.Sprint("=", strings.Count(drainedNodes(t), "\n"), "=") }, fmt.Sprint("=", want, "="))
}

func (n *night) aChipDies(t *testing.T) {
	n.repair = n.hosts["dies"].killChip(t)
	await(t, n.syslog, n.drains("dies"))
	n.hasDrained(t, 1)
	await(t, n.pages, "chip-dead on dies, in slice slice-of-dies", "For chip-dead: reboot.", "docs/rollout.md#runbook")
}

func (n *night) aChipFlaps(t *testing.T) {
	h := n.hosts["flaps"]
	for range 3 {
		revive := h.killChip(t)
		await(t, h.metrics, chipStatus("fail"))
		await(t, query(`tpuprobe:fault{host="flaps"}`), `"code":"`)
		revive()
		await(t, h.metrics, chipStatus("pass"))
	}
	await(t, n.pages, "chip-dead on flaps")
	await(t, n.syslog, n.drains("flaps"))
	// It stays out, though it has been well for longer than is asked.
	h.configure(t, noProbation)
	node("flaps").checked(t)
	if !n.trial {
		contains(t, node("flaps").state(t)(), "drained|tpuprobe: fault-repeats: ", "--acknowledge")
	}
	n.hasDrained(t, 2)
}

func (n *night) aNodeIsRepaired(t *testing.T) {
	h := n.hosts["dies"]
	n.repair()
	await(t, h.metrics, chipStatus("pass"))
	lacks(t, node("dies").checked(t), "resum")
	n.hasDrained(t, 2)
	h.configure(t, noProbation)
	await(t, n.syslog, n.resumes("dies"))
	if !n.trial {
		contains(t, n.syslog(), n.resumes("dies")+"its hardware and host pass, and so does the test of its chips")
	}
	n.hasDrained(t, 1)
}

// The image reaches the other 61 nodes, and 139 hosts that are not Slurm's.
func (n *night) aBadImageSpreads(t *testing.T) {
	bad := serve(t, startHost(t, "v6e-4", "no-driver"), "sound", 8450)
	n.fleet.set(await(t, bad.metrics, "tpuprobe_finding{"), 200)
	bad.stop()
	await(t, n.pages, "TPUFleetFault", " on 200 hosts, such as sim0")

	for _, name := range n.cluster.simulated {
		name.becomes(t, bad.host, "TPUPROBE_STATE="+t.TempDir(), "TPUPROBE_LIBTPU_MODE=off", fmt.Sprint("DRY_RUN=", n.trial))
		if n.trial { // in which the nodes share nothing that they could race for
			succeed(t, name.script("healthcheck"))
		}
	}
	if !n.trial {
		allAtOnce(t, "healthcheck", n.cluster.simulated)
		// On a busy machine, some give up on their turn until their next run.
		for _, name := range n.cluster.simulated {
			if strings.Contains(name.checked(t), "BREAKER: not draining "+string(name)+", as tpuprobe already holds 6 of 64 nodes") {
				break
			}
		}
		contains(t, n.syslog(), "BREAKER: ")
	}
	n.hasDrained(t, 6)
}

func (n *night) aHostVanishes(t *testing.T) {
	// By now each slice's own alert has come, and would have paged.
	suppressed := fetch("http://127.0.0.1:9093/api/v2/alerts?active=false&filter=alertname%3DTPUSliceFault")
	await(t, func() string { return fmt.Sprint("=", strings.Count(suppressed(), `"suppressed"`), "=") }, "=50=")
	n.hosts["sound"].stop()
	await(t, n.pages, "sound in slice slice-of-sound has vanished")
}

func (n *night) morning(t *testing.T) {
	if pages := n.pages(); strings.Count(pages, "\n") != 4 {
		t.Errorf("want a page each for the dead chip, the flapping one, the image and the lost host:\n%s", pages)
	}
	if warnings := n.warnings(); warnings != "" {
		t.Errorf("want no warning beside the pages:\n%s", warnings)
	}
	// A trial cannot know which nodes the breaker would have spared, so it counts all, beside the limit.
	drains := 5
	if n.trial {
		drains = 61
	}
	log := n.syslog()
	for part, want := range map[string]int{
		n.drains("dies"): 1, n.resumes("dies"): 1, n.drains("flaps"): 1, n.resumes("flaps"): 0, n.drains("sound"): 0,
		strings.TrimRight(n.drains("sim"), ": "): drains,
	} {
		if got := strings.Count(log, part); got != want {
			t.Errorf("the log has %q %d times, want %d", part, got, want)
		}
	}
	await(t, query("count(group by (host) (max_over_time(tpuprobe:fault[1d])))"), `,"202"]`)
	await(t, query("tpuprobe:drain_limit"), `,"20"]`)
	await(t, query("count(tpuprobe:vanished)"), `,"1"]`)
}

const fleetAddress = "127.0.0.1:8460"

// A fleet repeats the page of a real serve for many hosts, four to a slice.
type fleet struct {
	mu   sync.Mutex
	page string
}

func startFleet(t *testing.T, page string, hosts int) *fleet {
	t.Helper()
	f := new(fleet)
	f.set(page, hosts)
	listen(t, fleetAddress, func(w http.ResponseWriter, _ *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		_, _ = io.WriteString(w, f.page)
	})
	return f
}

// set takes the page of the host named sound.
func (f *fleet) set(page string, hosts int) {
	series := regexp.MustCompile(`(?m)^(tpuprobe_(?:info|status|finding|unchecked))\{(.*)$`).FindAllStringSubmatch(page, -1)
	var all strings.Builder
	for i := range hosts {
		rename := strings.NewReplacer("slice-of-sound", fmt.Sprint("pool-", i/4), `"sound"`, fmt.Sprintf(`"sim%d"`, i))
		for _, s := range series {
			fmt.Fprintf(&all, "%s{instance=\"10.0.0.%d:8441\",%s\n", s[1], i, rename.Replace(s[2]))
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.page = all.String()
}

func listen(t *testing.T, address string, handler http.HandlerFunc) {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	check(t, err)
	t.Cleanup(func() { check(t, listener.Close()) })
	go func() { _ = http.Serve(listener, handler) }() // it ends with the listener
}

// startAlertmanager gives the shipped receivers a webhook each, and returns what those have got.
func startAlertmanager(t *testing.T) (pages, warnings func() string) {
	t.Helper()
	var mu sync.Mutex
	got := map[string]string{}
	listen(t, "127.0.0.1:9095", func(_ http.ResponseWriter, r *http.Request) {
		var notification struct {
			Receiver string
			Alerts   []struct{ Labels, Annotations map[string]string }
		}
		if err := json.NewDecoder(r.Body).Decode(&notification); err != nil {
			t.Error(err)
		}
		mu.Lock()
		defer mu.Unlock()
		got[notification.Receiver] += fmt.Sprintln(notification.Alerts)
	})
	config := strings.NewReplacer("group_wait: 1m", "group_wait: 2s", "group_interval: 15m", "group_interval: 2s").Replace(read(t, alertRoutes))
	config = regexp.MustCompile(`- name: .*`).ReplaceAllString(config, "$0\n    webhook_configs: [{url: 'http://127.0.0.1:9095', send_resolved: false}]")
	dir := t.TempDir()
	write(t, dir+"/config.yaml", config)
	daemon(t, command(nil, "prometheus-alertmanager", "--config.file", dir+"/config.yaml", "--storage.path", dir,
		"--web.listen-address=127.0.0.1:9093", "--cluster.listen-address="))
	received := func(receiver string) func() string {
		return func() string {
			mu.Lock()
			defer mu.Unlock()
			return got[receiver]
		}
	}
	return received("tpu-pages"), received("tpu-warnings")
}

func startPrometheus(t *testing.T, config string) {
	t.Helper()
	dir := t.TempDir()
	write(t, dir+"/config.yaml", config)
	daemon(t, command(nil, "prometheus", "--config.file", dir+"/config.yaml", "--storage.tsdb.path", dir+"/data",
		"--web.listen-address=127.0.0.1:9090"))
}

// query returns a function for await that gives Prometheus's answer.
func query(expr string) func() string {
	return fetch("http://127.0.0.1:9090/api/v1/query?query=" + url.QueryEscape(expr))
}

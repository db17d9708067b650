package conformance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/deploy/conformance/guest"
)

// setDefaults gives the units their variables, and time enough for emulation.
func (v vm) setDefaults(t *testing.T, env ...string) {
	t.Helper()
	v.must(t, "printf '%s\\n' TPUPROBE_TIMEOUT=90s "+strings.Join(env, " ")+" >/etc/default/tpuprobe")
}

// awaitPage waits for a page of the serve unit to have a text, and returns the page. The guest
// itself polls, and seldom, as each new process takes time from the one that is waited for.
func (v vm) awaitPage(t *testing.T, route, text string) string {
	t.Helper()
	return v.must(t, "until curl --silent http://127.0.0.1:8441"+route+" >/run/page && grep -q '"+text+"' /run/page; do sleep 1; done; cat /run/page")
}

func TestKernelSystemd(t *testing.T) {
	parallel(t)
	v := boot(t, guest.Options{})
	v.must(t, "systemctl start basic.target dbus")
	const (
		passed = `tpuprobe_status{profile="cron",status="pass"} 1`
		folder = "/var/lib/prometheus/node-exporter"
	)

	t.Run("the metrics go where TEXTFILE_DIR says", func(t *testing.T) {
		for _, folder := range []string{"/usr/local/share/textfile", "/home/exporter/textfile", "/etc/exporter"} {
			v.setDefaults(t, "TEXTFILE_DIR="+folder)
			contains(t, v.must(t, "install -d -o nobody "+folder+"; systemctl start tpuprobe-textfile; "+asNobody+" cat "+folder+"/tpuprobe.prom"), passed)
		}
	})

	t.Run("the timers, serve and a person agree about a chip that dies and comes back", func(t *testing.T) {
		v.setDefaults(t)
		v.change(t, "mkdir -p "+folder+"; systemctl start tpuprobe-serve", "systemctl stop tpuprobe-serve; rm -r /var/lib/tpuprobe/*")
		v.awaitPage(t, "/readyz", "^ready")

		v.Chips[1].SetGone(true)
		defer v.Chips[1].SetGone(false)
		// The guest may be younger than the two minutes that the timers wait after a boot.
		v.must(t, "mkdir -p /etc/systemd/system/timer.d; printf '[Timer]\\nOnBootSec=1\\nAccuracySec=1\\n' >/etc/systemd/system/timer.d/soon.conf; "+
			"systemctl enable --now tpuprobe-{check,textfile}.timer")
		v.until(t, "test -e "+folder+"/tpuprobe.prom && systemctl is-failed tpuprobe-check")
		contains(t, v.must(t, "journalctl --sync; journalctl -u tpuprobe-check"), "chip-status", secondChip)
		contains(t, v.must(t, "cat "+folder+"/tpuprobe.prom"), chipStatus("fail"))
		contains(t, v.awaitPage(t, "/readyz", "^not ready: chip-status: "), secondChip)
		for _, person := range []string{"", asNobody} {
			contains(t, v.run(t, person+" tpuprobe check").String(), "exit 1", "chip-status", secondChip)
		}
		// The failure is the alerts' to report, and both timers go on.
		v.must(t, "! systemctl is-failed tpuprobe-textfile && systemctl is-active tpuprobe-check.timer && systemctl is-active tpuprobe-textfile.timer; "+
			"systemctl stop tpuprobe-{check,textfile}.timer")

		v.Chips[1].SetGone(false)
		v.awaitPage(t, "/readyz", "^ready")
		contains(t, v.must(t, "systemctl start tpuprobe-{check,textfile}; cat "+folder+"/tpuprobe.prom"), passed)
		v.awaitPage(t, "/metrics", passed)
		contains(t, v.must(t, asNobody+" tpuprobe check -o node"), "hold chip-status: ")
		// The three services have met one outage.
		contains(t, v.must(t, asNobody+" tpuprobe history"), "chip-status in cron: 1 time,")
	})

	t.Run("serve sees another user's job, reloads, and stops cleanly", func(t *testing.T) {
		v.setDefaults(t)
		pid := v.hold(t, asNobody+" job -k chips")
		v.must(t, "systemctl start tpuprobe-serve")
		v.awaitPage(t, "/readyz", "^ready")
		if pids := holders(t, v.awaitPage(t, "/snapshot", "holders")); fmt.Sprint(pids) != "["+pid+"]" {
			t.Errorf("the holders are %v, want %s", pids, pid)
		}
		contains(t, v.must(t, "systemctl reload tpuprobe-serve; curl --silent http://127.0.0.1:8441/healthz --fail; systemctl stop tpuprobe-serve; "+
			"systemctl show -p Result -p NRestarts tpuprobe-serve"), "=success", "NRestarts=0")
	})

	t.Run("serve with the pre-flight profile is ready on a free host", func(t *testing.T) {
		v.setDefaults(t, "TPUPROBE_PROFILE=preflight")
		v.change(t, "systemctl start tpuprobe-serve", "systemctl stop tpuprobe-serve")
		v.awaitPage(t, "/readyz", "^ready")
		v.decode(t, "curl --silent http://127.0.0.1:8441/report").has(t, statuses{"device-access": "pass", "memlock": "pass", "control-agent": "pass"})
	})

	t.Run("the gate in a job's own unit", func(t *testing.T) {
		const unit = "systemd-run --quiet --pipe --setenv TPUPROBE_TIMEOUT --uid nobody"
		if r := v.run(t, unit+" tpuprobe check -- job"); r.Code != 1 || r.Stdout != "" || !strings.Contains(r.Stderr, "memlock") {
			t.Errorf("with systemd's own limit: %v", r)
		}
		contains(t, v.must(t, unit+" --property LimitMEMLOCK=infinity tpuprobe check -- job"), "started")
	})

	t.Run("a job's unit with a device policy", func(t *testing.T) {
		v.must(t, "rm -f /tmp/libtpu_lockfile")
		const unit = "systemd-run --quiet --pipe --setenv TPUPROBE_TIMEOUT --property LimitMEMLOCK=infinity --property DevicePolicy=closed"
		v.agree(t, launch{under: unit, refusal: notPermitted, want: statuses{"device-access": "fail"}})
		v.agree(t, launch{under: unit + " --property DeviceAllow=char-vfio --property DeviceAllow=/dev/vfio/vfio"})
	})

	t.Run("the units read the kernel's log", func(t *testing.T) {
		v.setDefaults(t)
		v.run(t, "agent segv")
		contains(t, v.must(t, "systemctl start tpuprobe-{check,textfile}; journalctl --sync; journalctl -t tpuprobe"), "control-agent")
		contains(t, v.must(t, "cat /var/lib/prometheus/node-exporter/tpuprobe.prom"), `rule="control-agent",status="warn"} 1`)
	})
}

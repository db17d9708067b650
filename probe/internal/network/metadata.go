package network

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/libtpu/rpc"
	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const maxMetadataValue = 1 << 20

// An answer is one value from the metadata server.
type answer struct {
	text string
	err  error
}

// name returns the end of a value such as projects/PROJECT/global/images/NAME, which is empty after an error.
func (a answer) name() string {
	if a.err != nil {
		return ""
	}
	return facts.Sanitize(a.text[strings.LastIndexByte(a.text, '/')+1:])
}

// Metadata reads the Compute Engine metadata server, if that is allowed.
type Metadata struct{ Allowed bool }

// Read asks for all attributes at once.
func (md Metadata) Read(ctx context.Context, in *source.Input) snapshot.Fact[snapshot.Metadata] {
	var m snapshot.Metadata
	if !md.Allowed {
		return facts.Of(snapshot.SourceMetadata, m, facts.Declined("--metadata was not given"))
	}
	ctx, cancel := hostfs.FirstHalf(ctx)
	defer cancel()
	base := "http://" + cmp.Or(in.Env.Get("GCE_METADATA_HOST"), "169.254.169.254") + "/computeMetadata/v1/instance/"
	a := hostfs.SideBySide([]string{
		"attributes/tpu-env", "attributes/accelerator-type", "attributes/agent-worker-number", "attributes/worker-network-endpoints",
		"maintenance-event", "preempted", "upcoming-maintenance?alt=json", "attributes/kube-labels", "image", "machine-type",
	}, func(key string) answer {
		body, err := Fetch(ctx, base+key, http.Header{"Metadata-Flavor": {"Google"}}, maxMetadataValue)
		text := strings.TrimSpace(string(body))
		if errors.Is(err, rpc.ErrRefused) { // unlike a 404, this says nothing of the host
			return answer{err: errors.New(err.Error())}
		} else if strings.HasPrefix(text, "<") {
			return answer{err: fmt.Errorf("%s: a web page, not a value", base+key)}
		}
		return answer{text, err}
	})
	if !slices.ContainsFunc(a, func(x answer) bool { return x.err == nil || facts.GapOf(x.err).Absent() }) {
		return facts.Of(snapshot.SourceMetadata, m, a[0].err)
	}
	m.Slice = facts.Part(sliceSettings(a[0], a[1], a[2], a[3]))
	if a[4].err == nil && facts.Sanitize(a[4].text) == "" {
		a[4].err = errors.New("maintenance-event is empty")
	}
	m.Maintenance = facts.Part(facts.Sanitize(a[4].text), a[4].err)
	preempted := strings.EqualFold(a[5].text, "TRUE")
	if a[5].err == nil && !preempted && !strings.EqualFold(a[5].text, "FALSE") {
		a[5].err = fmt.Errorf("preempted is %q", a[5].text)
	}
	m.Preempted = facts.Part(preempted, a[5].err)
	m.NodeChips = facts.Part(nodeChips(a[7]))
	m.Image, m.MachineType = a[8].name(), a[9].name()
	next, err := upcoming(a[6])
	m.Upcoming, m.WindowStart, m.Ongoing = facts.Part(next.text, err), next.start, next.ongoing
	return facts.Of(snapshot.SourceMetadata, m, nil)
}

// sliceSettings puts the attributes under the names of the matching variables.
func sliceSettings(tpuEnv, accelerator, worker, endpoints answer) (snapshot.Env, error) {
	for _, a := range []answer{tpuEnv, accelerator, worker, endpoints} {
		if a.err != nil && !facts.GapOf(a.err).Absent() {
			return nil, a.err
		}
	}
	var hosts []string
	for _, entry := range (snapshot.Variable{Value: endpoints.text}).List() {
		if _, err := netip.ParseAddr(entry); err != nil {
			parts := strings.SplitN(entry, ":", 3) // name:id:ip, or a bare name
			entry = parts[len(parts)-1]
		}
		hosts = append(hosts, entry)
	}
	env := source.Environment{
		"TPU_ACCELERATOR_TYPE=" + accelerator.text, "TPU_WORKER_ID=" + worker.text, "TPU_WORKER_HOSTNAMES=" + strings.Join(hosts, ","),
	}
	return append(env, parseTPUEnv(tpuEnv.text)...).Allowed(), nil
}

// parseTPUEnv reads lines of KEY: 'value'. A key may lack its TPU_ prefix, which Megascale's never have.
func parseTPUEnv(text string) source.Environment {
	var env source.Environment
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, ":")
		if value = strings.Trim(strings.TrimSpace(value), `'"`); value != "" && !strings.Contains(key, "=") {
			if key = strings.TrimSpace(key); !strings.HasPrefix(key, "MEGASCALE_") {
				key = "TPU_" + strings.TrimPrefix(key, "TPU_")
			}
			env = append(env, key+"="+value)
		}
	}
	return env
}

// A notice announces maintenance. The zero notice announces none.
type notice struct {
	text    string
	start   time.Time // zero if the server gives none that can be read
	ongoing bool
}

// upcoming takes an object with only an error as "no notice yet" even when it
// comes with status 503.
func upcoming(a answer) (notice, error) {
	if status := (statusError{}); errors.As(a.err, &status) && status.code == http.StatusServiceUnavailable {
		if n, err := parseUpcoming(strings.TrimSpace(status.body)); err == nil && n.text == "" {
			return notice{}, nil
		}
	}
	if a.err != nil {
		return notice{}, a.err
	}
	return parseUpcoming(a.text)
}

// parseUpcoming describes announced maintenance.
func parseUpcoming(text string) (notice, error) {
	if strings.Trim(text, `"`) == "NONE" {
		return notice{}, nil
	}
	// The keys come in snake case or in camel case.
	var u struct {
		MaintenanceStatus, Type, WindowStartTime, WindowEndTime string
		Error                                                   json.RawMessage
	}
	keys := strings.NewReplacer("maintenance_status", "maintenanceStatus", "window_start_time", "windowStartTime", "window_end_time", "windowEndTime")
	if err := json.Unmarshal([]byte(keys.Replace(text)), &u); err != nil {
		return notice{}, fmt.Errorf("upcoming-maintenance: %w", err)
	}
	if cmp.Or(u.MaintenanceStatus, u.Type, u.WindowStartTime, u.WindowEndTime) == "" {
		if u.Error == nil {
			return notice{}, fmt.Errorf("upcoming-maintenance is in an unknown form: %.80q", text)
		}
		return notice{}, nil
	}
	s := strings.TrimSpace(u.Type + " maintenance is " + cmp.Or(u.MaintenanceStatus, "announced"))
	if u.WindowStartTime != "" {
		s += ", from " + u.WindowStartTime
	}
	if u.WindowEndTime != "" {
		s += " to " + u.WindowEndTime
	}
	start, _ := time.Parse(time.RFC3339, u.WindowStartTime)
	return notice{facts.Sanitize(s), start, u.MaintenanceStatus == "ONGOING"}, nil
}

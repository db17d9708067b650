package libtpu

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/fakes"
)

func exchangesOf(trial TrialResult) string {
	var all []string
	for _, x := range trial.Exchanges {
		kind := map[bool]string{true: "all"}[x.AllReduce]
		all = append(all, fmt.Sprint(kind, x.Between, x.Wrong, x.Err))
	}
	return strings.Join(all, " ")
}

func TestExchanges(t *testing.T) {
	const wrong = `number \d+ on device \d is 0x\w+, want 0x\w+`
	for name, tt := range map[string]struct {
		fault          fakes.LibraryFault
		chips, devices int
		want           string
	}{
		"one chip":    {"", 1, 1, ``},
		"a 2x4 mesh":  {"", 8, 1, `(0 1) (0 2) (1 3) (2 3) (2 4) (3 5) (4 5) (4 6) (5 7) (6 7) all(0 1 2 3 4 5 6 7)`},
		"two devices": {"", 2, 2, `(0 2) all(0 1 2 3)`},
		"a bad link":  {fakes.BadLink, 4, 1, `(0 1) (0 2)number 131072 on device 0 is 0x\w+, want 0x\w+ (1 3) (2 3)`},
		"a bad chip":  {fakes.WrongBit, 4, 1, ``},
		"no sending":  {fakes.OneReplica, 2, 1, `(0 1)` + wrong},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, tt.fault, func(l *fakes.Library) { l.Chips, l.DevicesPerChip, l.Nodes = tt.chips, tt.devices, nil })
			got, err := r.isolated().Exercise(t.Context(), Trial{})
			want := "^" + strings.NewReplacer("(", `\[`, ")", `\]`).Replace(tt.want) + "$"
			if err != nil || !regexp.MustCompile(want).MatchString(exchangesOf(got)) {
				t.Errorf("got %s, %v", exchangesOf(got), err)
			}
		})
	}
}

func TestALinkThatHangsIsNamed(t *testing.T) {
	r := newRig(t, fakes.HangLink)
	got, err := r.isolated().Exercise(r.until(t, "PJRT_LoadedExecutable_Execute", 4*5+2), Trial{})
	f := wantFailure(t, err, TimedOut, "link", "while two devices exchanged data")
	if want := "[0 1] [0 2]" + f.Message; exchangesOf(got) != want || f.LocalID != -1 {
		t.Errorf("got %s, and local id %d", exchangesOf(got), f.LocalID)
	}
	r.wantFree(t)
}

func TestAProgramThatDoesNotCompileBlamesNoChip(t *testing.T) {
	got, err := newRig(t, fakes.ProductOnly).isolated().Exercise(t.Context(), Trial{})
	if u := got.Untested; err != nil || len(u) != 2 || u[0].Test != "links" || u[1].Test != "compute speed" || got.Exchanges != nil {
		t.Fatalf("got %+v, %v", got, err)
	}
	for _, d := range got.Devices {
		if d.Wrong+d.Err != "" || d.Speeds != (Speeds{}) {
			t.Errorf("got %+v", d)
		}
	}
}

func TestASlowDeviceIsTimedAgain(t *testing.T) {
	timed := map[int]int{}
	r := newRig(t, fakes.SlowDevice, func(l *fakes.Library) { l.Chips = 2 })
	got, err := r.isolated().Exercise(t.Context(), Trial{Progress: func(s Step) {
		if s.Stage == "speed" {
			timed[s.Device]++
		}
	}})
	if err != nil || timed[2] != 3 || got.Devices[1].Speeds.Compute >= got.Devices[0].Speeds.Compute {
		t.Errorf("timed %v, and got %+v, %v", timed, got, err)
	}
}

func TestABurnInGoesOnUntilSomethingIsWrong(t *testing.T) {
	r := newRig(t, fakes.WrongWhenHot, func(l *fakes.Library) { l.Chips = 2 })
	got, err := r.isolated().Exercise(t.Context(), Trial{For: time.Hour})
	if err != nil || got.Rounds < 2 || len(got.Devices) != 2 || exchangesOf(got) != "[0 1] all[0 1]" {
		t.Fatalf("got %+v, %v", got, err)
	}
	if good, bad := got.Devices[0], got.Devices[1]; good.Wrong != "" || bad.Wrong != "1 of 16777216 elements are wrong after repeated products" {
		t.Errorf("got %+v", got.Devices)
	}
	// The fake sleeps for as long as 200 TFLOP/s would take, so load can only lower the figure.
	if speed := got.Devices[0].Speeds.Compute; speed <= 0 || speed > 200e12 {
		t.Errorf("got a speed of %g", speed)
	}
	if compiled := len(r.calls(t, "PJRT_Client_Compile")); compiled != 6 {
		t.Errorf("%d programs were compiled, want each once", compiled)
	}
}

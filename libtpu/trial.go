package libtpu

import (
	"cmp"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/libtpu/internal/pjrt"
	"github.com/tpuprobe/tpuprobe/libtpu/internal/workload"
)

// A trialRun is the child's side of a trial.
type trialRun struct {
	exerciseRequest
	report  func(event)
	client  pjrt.Client
	devices []pjrt.Device

	product          workload.Product
	products, sweeps workload.Loop
	programs         map[programKey]compiled // kept, so that later rounds only run

	round   int
	results []DeviceResult
	speeds  [][]Speeds // of each device's last rounds
	faulty  bool       // something was wrong, so no other test tells more
}

type programKey struct {
	text        string
	first, last int // of its devices
}

type compiled struct {
	program pjrt.Executable
	err     error
}

func exerciseDevices(client pjrt.Client, request exerciseRequest, report func(event)) error {
	platform, err := client.Platform()
	if err != nil {
		return err
	}
	report(event{Platform: &platform})
	devices, err := client.Devices()
	if err != nil {
		return err
	}
	slices.SortFunc(devices, func(a, b pjrt.Device) int {
		return cmp.Or(cmp.Compare(a.LocalID, b.LocalID), cmp.Compare(a.ID, b.ID))
	})
	// The sweeps' 256 MiB are twice the largest memory on a chip itself, so they must go through HBM.
	productSide, sweepSide := 4096, 8192
	if platform.Name == "cpu" {
		productSide, sweepSide = 256, 1024
	}
	t := &trialRun{
		exerciseRequest: request, report: report, client: client, devices: devices,
		product: workload.NewProduct(), products: workload.Products(productSide), sweeps: workload.Sweeps(sweepSide),
		programs: map[programKey]compiled{}, results: make([]DeviceResult, len(devices)), speeds: make([][]Speeds, len(devices)),
	}
	defer func() {
		for _, c := range t.programs {
			if c.err == nil {
				c.program.Free()
			}
		}
	}()
	return t.run()
}

func (t *trialRun) run() error {
	for end := time.Now().Add(t.For); t.round == 0 || !t.faulty && time.Now().Before(end); {
		t.round++
		for i := range t.devices {
			if err := t.testDevice(i); err != nil {
				return err
			}
		}
		if err := t.testLinks(); err != nil {
			return err
		}
		if err := t.timeDevices(); err != nil {
			return err
		}
	}
	for i, speeds := range t.speeds {
		t.results[i].Speeds = medianOf(speeds)
		t.report(event{Device: &t.results[i]})
	}
	return nil
}

// enter says what is about to start on device i.
func (t *trialRun) enter(stage string, i int) {
	at := position{Step: Step{Stage: stage, Device: i + 1, Devices: len(t.devices), Round: t.round}, LocalID: t.devices[i].LocalID}
	if stage == stageCompile {
		at.LocalID = noDevice // the host's work: no chip is to blame for it
	}
	t.report(event{Position: &at})
}

func (t *trialRun) pick(indexes []int) (devices []pjrt.Device) {
	for _, i := range indexes {
		devices = append(devices, t.devices[i])
	}
	return devices
}

func (t *trialRun) compile(text string, on ...int) (pjrt.Executable, error) {
	key := programKey{text, on[0], on[len(on)-1]}
	c, done := t.programs[key]
	if !done {
		t.enter(stageCompile, on[0])
		c.program, c.err = t.client.Compile(text, t.pick(on)...)
		t.programs[key] = c
	}
	return c.program, c.err
}

// compileOptional is compile for a test that a library may not know. That says nothing of the chips.
func (t *trialRun) compileOptional(test, text string, on ...int) (pjrt.Executable, bool) {
	program, err := t.compile(text, on...)
	if err != nil && t.round == 1 {
		t.report(event{Untested: &Untested{test, oneLine(err.Error())}})
	}
	return program, err == nil
}

// blame returns an error's text if a device may be at fault, and else the error.
func blame(err error) (string, error) {
	if err == nil {
		return "", nil
	}
	if kind := failureOf(err).Kind; kind == Unsupported || kind == Mismatch {
		return "", err
	}
	return oneLine(err.Error()), nil
}

func (t *trialRun) testDevice(i int) error {
	d := t.devices[i]
	program, err := t.compile(workload.Program, i)
	if err != nil {
		return err
	}
	t.enter(stageExecute, i)
	computed, err := t.product.Run(t.client, d, program)
	var held workload.Outcome
	if err == nil && t.HBMBytes > 0 {
		t.enter(stageHBM, i)
		held, err = workload.Pattern(t.client, d, t.HBMBytes)
	}
	r := &t.results[i]
	if t.round == 1 {
		*r = DeviceResult{Device: deviceOf(d.Description), LocalID: d.LocalID, HBMLimit: d.MemoryLimit, Elapsed: computed.Elapsed}
	}
	r.Elapsed, r.HBMElapsed = min(r.Elapsed, computed.Elapsed), held.Elapsed
	return t.settle(r, cmp.Or(computed.Wrong, held.Wrong), err)
}

// settle reports a device's result if it is news.
func (t *trialRun) settle(r *DeviceResult, wrong string, err error) error {
	if r.Err, err = blame(err); err != nil {
		return err
	}
	r.Wrong = wrong
	if t.faulty = t.faulty || r.Wrong+r.Err != ""; t.faulty || t.round == 1 {
		t.report(event{Device: r})
	}
	return nil
}

// testLinks takes the pairs first, as only they tell which link is bad.
func (t *trialRun) testLinks() error {
	if t.faulty { // a bad chip would make its links look bad
		return nil
	}
	pairs := neighbours(t.results)
	for _, pair := range pairs {
		if err := t.exchange(stageLink, workload.Swap(), pair); err != nil {
			return err
		}
	}
	if t.faulty || len(t.devices) < 2 {
		return nil
	}
	all := make([]int, len(t.devices))
	for i := range all {
		all[i] = i
	}
	return t.exchange(stageAllReduce, workload.AllReduce(len(all)), all)
}

func (t *trialRun) exchange(stage string, x workload.Exchange, between []int) error {
	program, ok := t.compileOptional("links", x.Program, between...)
	if !ok {
		return nil
	}
	t.report(event{Position: &position{Step: Step{Stage: stage, Round: t.round}, LocalID: noDevice, Between: between}})
	wrong, err := x.Run(t.client, t.pick(between), program, t.round)
	result := ExchangeResult{AllReduce: stage == stageAllReduce, Between: between, Wrong: wrong}
	if result.Err, err = blame(err); err != nil {
		return err
	}
	if t.faulty = t.faulty || result.Wrong+result.Err != ""; t.faulty || t.round == 1 {
		t.report(event{Exchange: &result})
	}
	return nil
}

// neighbours returns the pairs of devices whose chips lie side by side, with one device for
// each chip. Where the plugin gives no coordinates, each device is paired with the next.
func neighbours(devices []DeviceResult) (pairs [][]int) {
	for i, a := range devices {
		for j := i + 1; j < len(devices); j++ {
			b := devices[j]
			distance := j - i
			if len(a.Coords) > 0 && len(a.Coords) == len(b.Coords) {
				distance = 0
				for axis := range a.Coords {
					distance += int(max(a.Coords[axis]-b.Coords[axis], b.Coords[axis]-a.Coords[axis]))
				}
			}
			if distance == 1 && a.CoreOnChip == 0 && b.CoreOnChip == 0 {
				pairs = append(pairs, []int{i, j})
			}
		}
	}
	return pairs
}

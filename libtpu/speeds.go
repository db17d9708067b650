package libtpu

import (
	"slices"

	"github.com/tpuprobe/tpuprobe/libtpu/internal/workload"
)

func (s *Speeds) each() [4]*float64 {
	return [...]*float64{&s.Compute, &s.HBM, &s.ToDevice, &s.FromDevice}
}

// raise makes each speed at least that of another measurement.
func (s *Speeds) raise(other Speeds) {
	for i, speed := range s.each() {
		*speed = max(*speed, *other.each()[i])
	}
}

// timeDevices measures a device again if it falls well behind the best, since a busy host slows the timing too.
func (t *trialRun) timeDevices() error {
	const tries, behind = 3, 0.7
	const lastRounds = 15 // by then the chips are as hot as they get
	var best Speeds
	round := make([]Speeds, len(t.devices))
	lags := func(s Speeds) bool {
		for i, speed := range s.each() {
			if *speed < behind**best.each()[i] {
				return true
			}
		}
		return false
	}
	for try := range tries {
		for i := range round {
			if try > 0 && !lags(round[i]) {
				continue
			} else if t.faulty {
				return nil
			}
			speeds, wrong, err := t.timeDevice(i)
			if err := t.settle(&t.results[i], wrong, err); err != nil {
				return err
			}
			round[i].raise(speeds)
			best.raise(speeds)
		}
	}
	for i, speeds := range round {
		t.speeds[i] = append(t.speeds[i][max(len(t.speeds[i])+1-lastRounds, 0):], speeds)
	}
	return nil
}

func (t *trialRun) timeDevice(i int) (s Speeds, wrong string, err error) {
	loop := func(test string, l workload.Loop, speed *float64) {
		if program, ok := t.compileOptional(test, l.Program, i); ok {
			t.enter(stageSpeed, i)
			*speed, wrong, err = l.Speed(t.client, t.devices[i], program)
		}
	}
	loop("compute speed", t.products, &s.Compute)
	wantsHBM := t.HBMBytes >= workload.TransferSize
	if wantsHBM && wrong == "" && err == nil {
		loop("HBM speed", t.sweeps, &s.HBM)
	}
	if wantsHBM && wrong == "" && err == nil {
		t.enter(stageSpeed, i)
		s.ToDevice, s.FromDevice, err = workload.Transfer(t.client, t.devices[i])
	}
	return s, wrong, err
}

func medianOf(rounds []Speeds) (median Speeds) {
	for i, speed := range median.each() {
		var values []float64
		for _, r := range rounds {
			values = append(values, *r.each()[i])
		}
		if slices.Sort(values); len(values) > 0 {
			*speed = values[len(values)/2]
		}
	}
	return median
}

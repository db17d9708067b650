package history

import (
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Missing returns the chips that the machine had and still lacks, which an
// acknowledgement would accept as gone. If now is not of that machine, the last check tells.
func Missing(dir string, now *snapshot.Snapshot) ([]string, error) {
	f, err := existing(dir)
	if err != nil {
		return nil, err
	}
	st, err := f.read()
	if err != nil {
		return nil, err
	}
	if bus, ok := now.Bus.Get(); ok && len(bus.Unread) == 0 && !st.machine.isOther(identityOf(now)) {
		if len(bus.Chips) >= len(st.machine.Chips) {
			return nil, nil
		}
		return slices.DeleteFunc(st.machine.Chips, func(had string) bool {
			return slices.ContainsFunc(bus.Chips, func(c snapshot.Chip) bool { return c.Address == had })
		}), nil
	}
	for _, e := range slices.Backward(st.episodes) {
		if e.End.IsZero() && e.Code == "chip-missing" {
			return e.Chips, nil
		}
	}
	return nil, nil
}

// Acknowledge records a repair. The faults before it stay in the history, and no
// longer count against the machine; nor do the chips that it had.
func Acknowledge(dir, note string, now time.Time) error {
	const patience = 10 * time.Second
	f, err := existing(dir)
	if err == nil {
		err = f.locked(patience, f.dropReading)
	}
	if err != nil {
		return err
	}
	_, err = f.update(patience, func(st *state) {
		st.endEpisodes(st.present, func(Episode) bool { return true })
		for i := range st.episodes {
			st.episodes[i].Repaired = true
		}
		st.machine.Chips, st.samples = nil, nil
		st.addEvent(reports.Repaired, snapshot.PlainText(note[:min(len(note), 400)]))
		st.events[len(st.events)-1].Time = now
	})
	return err
}

package snapshot

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// JobChips returns the chips that a job started in the probed environment may
// open: those of any of the [Snapshot.JobChipReadings].
func (s *Snapshot) JobChips() ([]Chip, error) {
	readings, err := s.JobChipReadings()
	if len(readings) == 1 {
		return readings[0], err
	}
	wanted := make(map[string]bool)
	for _, c := range slices.Concat(readings...) {
		wanted[c.Address] = true
	}
	return slices.DeleteFunc(slices.Clone(s.GivenChips()), func(c Chip) bool { return !wanted[c.Address] }), err
}

// JobChipReadings returns each set of chips that TPU_VISIBLE_CHIPS can mean, in
// PCI order. There is one, except on 7x: there JAX under vLLM counts chips, and
// TorchTPU and PyTorch/XLA count devices, so a list of low numbers has two
// readings, and that by chip comes first. Ray leaves no doubt: it counts chips
// there, and devices in TPU_VISIBLE_DEVICES. A list that makes no sense narrows
// nothing, and the error says what is wrong.
func (s *Snapshot) JobChipReadings() ([][]Chip, error) {
	chips := s.GivenChips()
	env, _ := s.Env.Get()
	v := env.First("TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES")
	if v.Value == "" {
		return [][]Chip{chips}, nil
	}
	perChip, unit := 1, "chip"
	if gen, _ := s.Generation(); gen.Functions > 1 {
		perChip, unit = gen.Functions, "device"
	}
	var numbers []int
	for field := range strings.SplitSeq(v.Value, ",") {
		n, err := strconv.Atoi(strings.TrimSpace(field))
		switch {
		case err != nil:
			return [][]Chip{chips}, fmt.Errorf("%s is not a list of chip numbers", v)
		case n < 0 || n >= len(chips)*perChip:
			return [][]Chip{chips}, fmt.Errorf("%s names %s %d, and this host has %[2]ss 0 to %[4]d", v, unit, n, len(chips)*perChip-1)
		}
		numbers = append(numbers, n)
	}
	slices.Sort(numbers)
	var readings [][]Chip
	if perChip > 1 && slices.Max(numbers) < len(chips) {
		readings = append(readings, chipsNumbered(chips, numbers, 1))
		if devices := env.First("TPU_VISIBLE_DEVICES"); devices.Value != "" && v != devices {
			return readings, nil
		}
	}
	return append(readings, chipsNumbered(chips, numbers, perChip)), nil
}

// chipsNumbered returns the chips that sorted numbers name, where each chip has perChip numbers.
func chipsNumbered(chips []Chip, numbers []int, perChip int) []Chip {
	var named []Chip
	for i, n := range numbers {
		if i == 0 || n/perChip != numbers[i-1]/perChip {
			named = append(named, chips[n/perChip])
		}
	}
	return named
}

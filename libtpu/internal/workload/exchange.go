package workload

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/libtpu/internal/pjrt"
)

// sent is how many numbers each device sends: 1 MiB.
const sent = 1 << 18

// An Exchange is a program in which several devices send each other numbers.
type Exchange struct {
	Program string
	// senders returns the replicas whose numbers one must end up with, added up.
	senders func(replica int) []int
}

// exchangeModule wraps an operation on %sent that gives %received.
func exchangeModule(operation string) string {
	return strings.ReplaceAll(`module @tpuprobe {
  func.func public @main(%sent: ARRAY) -> ARRAY {
    %received = `+operation+` : (ARRAY) -> ARRAY
    return %received : ARRAY
  }
}
`, "ARRAY", fmt.Sprintf("tensor<%dxi32>", sent))
}

// Swap has two devices send each other their numbers, so it tests a link both ways.
func Swap() Exchange {
	const operation = `"stablehlo.collective_permute"(%sent) {source_target_pairs = dense<[[0, 1], [1, 0]]> : tensor<2x2xi64>}`
	return Exchange{exchangeModule(operation), func(replica int) []int { return []int{1 - replica} }}
}

// AllReduce gives each of n devices the sum of all their numbers. The sums wrap around, so they are exact in any order.
func AllReduce(n int) Exchange {
	all, listed := make([]int, n), make([]string, n)
	for i := range n {
		all[i], listed[i] = i, strconv.Itoa(i)
	}
	operation := `"stablehlo.all_reduce"(%sent) ({
    ^bb0(%a: tensor<i32>, %b: tensor<i32>):
      %sum = stablehlo.add %a, %b : tensor<i32>
      stablehlo.return %sum : tensor<i32>
    }) ` + fmt.Sprintf("{replica_groups = dense<[[%s]]> : tensor<1x%dxi64>}", strings.Join(listed, ", "), n)
	return Exchange{exchangeModule(operation), func(int) []int { return all }}
}

// Run runs the program, which was compiled for these devices, and returns the first wrong
// number that any of them got. Each device and round has its own numbers: a program that
// runs as a single replica gives no error, and only hands each device its input back.
func (x Exchange) Run(c pjrt.Client, devices []pjrt.Device, program pjrt.Executable, round int) (wrong string, err error) {
	const size = 4 * sent
	numbers, inputs := make([][]byte, len(devices)), make([][]pjrt.Buffer, len(devices))
	for i, d := range devices {
		numbers[i] = fill(make([]byte, size), d.ID, int64(round)*size)
		b, err := c.Upload(d, pjrt.S32(), numbers[i])
		if err != nil {
			return "", err
		}
		defer b.Free()
		inputs[i] = []pjrt.Buffer{b}
	}
	results, err := program.RunAll(inputs)
	if err != nil {
		return "", err
	}
	defer pjrt.FreeAll(results)
	got, want := make([]byte, size), make([]byte, size)
	for i, result := range results {
		clear(got)
		if err := result.Download(got); err != nil {
			return "", err
		}
		clear(want)
		for _, sender := range x.senders(i) {
			addTo(want, numbers[sender])
		}
		if !bytes.Equal(got, want) {
			at := firstDifference(got, want) &^ 3
			return fmt.Sprintf("number %d on device %d is %#08x, want %#08x",
				at/4, devices[i].ID, binary.LittleEndian.Uint32(got[at:]), binary.LittleEndian.Uint32(want[at:])), nil
		}
	}
	return "", nil
}

// addTo shares no memory, and is slow under the race detector.
//
//go:norace
func addTo(sums, numbers []byte) {
	for i := 0; i < len(sums); i += 4 {
		binary.LittleEndian.PutUint32(sums[i:], binary.LittleEndian.Uint32(sums[i:])+binary.LittleEndian.Uint32(numbers[i:]))
	}
}

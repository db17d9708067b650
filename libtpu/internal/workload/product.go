// Package workload gives a device work whose right answer is known: a matrix
// product, a pattern to hold in memory, numbers to exchange, and loops to time.
package workload

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/tpuprobe/tpuprobe/libtpu/internal/pjrt"
)

// side is the largest for which every sum is exact: the inputs are -1, 0 and
// 1, and bfloat16 holds each integer up to 256. So neither the order of the
// additions nor the accumulator's width can change the result.
const side = 256

// runs is how often the product is computed. The first run warms the device.
const runs = 5

// Program multiplies two matrices, which come and go flat, row by row.
const Program = `module @tpuprobe {
  func.func public @main(%a: tensor<65536xbf16>, %b: tensor<65536xbf16>) -> tensor<65536xbf16> {
    %left = "stablehlo.reshape"(%a) : (tensor<65536xbf16>) -> tensor<256x256xbf16>
    %right = "stablehlo.reshape"(%b) : (tensor<65536xbf16>) -> tensor<256x256xbf16>
    %product = "stablehlo.dot_general"(%left, %right) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>} : (tensor<256x256xbf16>, tensor<256x256xbf16>) -> tensor<256x256xbf16>
    %flat = "stablehlo.reshape"(%product) : (tensor<256x256xbf16>) -> tensor<65536xbf16>
    return %flat : tensor<65536xbf16>
  }
}
`

// A Product is the inputs of Program and the result that Go computes.
type Product struct {
	left, right []byte
	want        []float32
}

// NewProduct returns the same pseudo-random problem every time.
func NewProduct() Product {
	const n = side * side
	inputs := make([]float32, 2*n)
	encoded := make([]byte, 0, 2*len(inputs))
	for i := range inputs {
		inputs[i] = float32(scramble(uint64(i))%3) - 1
		// A bfloat16 is the upper half of a float32.
		encoded = binary.LittleEndian.AppendUint16(encoded, uint16(math.Float32bits(inputs[i])>>16))
	}
	return Product{encoded[:2*n], encoded[2*n:], multiply(inputs[:n], inputs[n:])}
}

// multiply shares no memory, and under the race detector would take a second.
//
//go:norace
func multiply(left, right []float32) []float32 {
	product := make([]float32, side*side)
	for i := range side {
		row := product[i*side:][:side]
		for k, a := range left[i*side:][:side] {
			if a == 0 {
				continue
			}
			for j, b := range right[k*side:][:side] {
				row[j] += a * b
			}
		}
	}
	return product
}

// An Outcome is what a device made of its work.
type Outcome struct {
	Elapsed time.Duration
	Wrong   string // the first wrong element or byte; empty if all were right
}

// Run computes the product several times with a compiled Program, and checks
// every result. The time is that of the fastest execution.
func (p Product) Run(c pjrt.Client, d pjrt.Device, program pjrt.Executable) (Outcome, error) {
	left, err := c.Upload(d, pjrt.BF16(), p.left)
	if err != nil {
		return Outcome{}, err
	}
	defer left.Free()
	right, err := c.Upload(d, pjrt.BF16(), p.right)
	if err != nil {
		return Outcome{}, err
	}
	defer right.Free()

	var o Outcome
	got := make([]byte, 2*len(p.want))
	for run := range runs {
		start := time.Now()
		result, err := program.Run(left, right)
		if err != nil {
			return o, err
		}
		if elapsed := time.Since(start); run == 0 || elapsed < o.Elapsed {
			o.Elapsed = elapsed
		}
		clear(got) // a download that writes nothing must not pass on the last run's result
		err = result.Download(got)
		result.Free()
		if err != nil {
			return o, err
		}
		if o.Wrong == "" {
			o.Wrong = p.firstWrong(got)
		}
	}
	return o, nil
}

// firstWrong compares numbers, not bits: a sum of zero may have either sign.
func (p Product) firstWrong(result []byte) string {
	for i, want := range p.want {
		got := math.Float32frombits(uint32(binary.LittleEndian.Uint16(result[2*i:])) << 16)
		if got != want {
			return fmt.Sprintf("element [%d,%d] is %v, want %v", i/side, i%side, got, want)
		}
	}
	return ""
}

// scramble maps neighbouring numbers to unrelated ones.
func scramble(n uint64) uint64 {
	const golden = 0x9e3779b97f4a7c15 // 2^64 divided by the golden ratio
	n = (n + 1) * golden
	n = (n ^ n>>32) * golden
	return n ^ n>>29
}

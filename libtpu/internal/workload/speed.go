package workload

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/libtpu/internal/pjrt"
)

// A Loop is a program that repeats one piece of work as often as its argument says, on data
// that it makes itself. So nearly all of its time is the device's. It then compares
// every element with what must have come out, and returns how many were right.
type Loop struct {
	Program  string
	what     string
	elements int
	work     float64 // of one turn
}

// loopModule puts the parts of a Loop together. They share the names %count and %turn.
func loopModule(shape, element, start, step, want string) string {
	const module = `module @tpuprobe {
  func.func public @main(%argument: tensor<1xi32>) -> tensor<1xi32> {
    %count = stablehlo.reshape %argument : (tensor<1xi32>) -> tensor<i32>
    %counts = stablehlo.broadcast_in_dim %count, dims = [] : (tensor<i32>) -> INTS
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %one = stablehlo.constant dense<1> : tensor<i32>
    %row = stablehlo.iota dim = 0 : INTS
    %column = stablehlo.iota dim = 1 : INTS
    START
    %last:2 = stablehlo.while(%turn = %zero, %data = %start) : tensor<i32>, DATA
    cond {
      %more = stablehlo.compare LT, %turn, %count, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      STEP
      %next_turn = stablehlo.add %turn, %one : tensor<i32>
      stablehlo.return %next_turn, %next : tensor<i32>, DATA
    }
    WANT
    %same = stablehlo.compare EQ, %last#1, %want : (DATA, DATA) -> BOOLS
    %ones = stablehlo.convert %same : (BOOLS) -> INTS
    %right = stablehlo.reduce(%ones init: %zero) applies stablehlo.add across dimensions = [0, 1] : (INTS, tensor<i32>) -> tensor<i32>
    %result = stablehlo.reshape %right : (tensor<i32>) -> tensor<1xi32>
    return %result : tensor<1xi32>
  }
}
`
	of := func(element string) string { return "tensor<" + shape + "x" + element + ">" }
	whole := strings.NewReplacer("START", start, "STEP", step, "WANT", want).Replace(module)
	return strings.NewReplacer("INTS", of("i32"), "BOOLS", of("i1"), "DATA", of(element)).Replace(whole)
}

// Products multiplies a square matrix, whose side is a power of two, by one that moves its columns
// one to the left. The elements stay below 256, which bfloat16 holds exactly. Work is in operations.
func Products(side int) Loop {
	start := `%byte = stablehlo.constant dense<255> : INTS
    %place = stablehlo.constant dense<` + strconv.Itoa(side-1) + `> : INTS
    %unit = stablehlo.constant dense<1> : INTS
    %right_of = stablehlo.add %column, %unit : INTS
    %source = stablehlo.and %right_of, %place : INTS
    %chosen = stablehlo.compare EQ, %row, %source, SIGNED : (INTS, INTS) -> BOOLS
    %shift = stablehlo.convert %chosen : (BOOLS) -> DATA
    %square = stablehlo.multiply %row, %row : INTS
    %mixed = stablehlo.add %square, %column : INTS
    %first = stablehlo.and %mixed, %byte : INTS
    %start = stablehlo.convert %first : (INTS) -> DATA`
	const step = `%next = stablehlo.dot_general %data, %shift, contracting_dims = [1] x [0] : (DATA, DATA) -> DATA`
	const want = `%moved = stablehlo.add %mixed, %counts : INTS
    %final = stablehlo.and %moved, %byte : INTS
    %want = stablehlo.convert %final : (INTS) -> DATA`
	n := float64(side)
	return Loop{loopModule(fmt.Sprintf("%dx%[1]d", side), "bf16", start, step, want), "repeated products", side * side, 2 * n * n * n}
}

// Sweeps adds a number to each element of a square array of 32-bit integers. Work is in bytes, read and written.
func Sweeps(side int) Loop {
	const start = `%odd = stablehlo.constant dense<1540483477> : INTS
    %spread = stablehlo.multiply %row, %odd : INTS
    %start = stablehlo.xor %spread, %column : INTS`
	const step = `%added = stablehlo.constant dense<1540483477> : INTS
      %next = stablehlo.add %data, %added : INTS`
	const want = `%total = stablehlo.multiply %counts, %odd : INTS
    %want = stablehlo.add %start, %total : INTS`
	n := float64(side)
	return Loop{loopModule(fmt.Sprintf("%dx%[1]d", side), "i32", start, step, want), "sweeps of HBM", side * side, 2 * 4 * n * n}
}

const (
	// longRun is a time beside which a launch, at some tenths of a millisecond, counts for little.
	longRun = 8 * time.Millisecond
	// timings is of how many the best counts, since noise only ever slows a run.
	timings = 3
)

// Speed returns the work that the device does in a second, or else what came out wrong.
func (l Loop) Speed(c pjrt.Client, d pjrt.Device, program pjrt.Executable) (speed float64, wrong string, err error) {
	const mostTurns = 1 << 20
	for turns, timed := 1, 0; timed < timings; {
		right, took, err := runLoop(c, d, program, turns)
		if err != nil {
			return 0, "", err
		} else if right != l.elements {
			return 0, fmt.Sprintf("%d of %d elements are wrong after %s", l.elements-right, l.elements, l.what), nil
		}
		speed = max(speed, float64(turns)*l.work/took.Seconds())
		turnsInLongRun := longRun.Seconds() * speed / l.work
		if float64(turns) >= turnsInLongRun || turns == mostTurns {
			timed++
		} else {
			turns, timed = min(1+int(1.5*turnsInLongRun), mostTurns), 0
		}
	}
	return speed, "", nil
}

func runLoop(c pjrt.Client, d pjrt.Device, program pjrt.Executable, turns int) (right int, took time.Duration, err error) {
	count, err := c.Upload(d, pjrt.S32(), binary.LittleEndian.AppendUint32(nil, uint32(turns)))
	if err != nil {
		return 0, 0, err
	}
	defer count.Free()
	start := time.Now()
	result, err := program.Run(count)
	if err != nil {
		return 0, 0, err
	}
	took = max(time.Since(start), time.Nanosecond)
	defer result.Free()
	got := make([]byte, 4)
	err = result.Download(got)
	return int(int32(binary.LittleEndian.Uint32(got))), took, err
}

// TransferSize is how much [Transfer] sends each way. The time of much less would be that of the call.
const TransferSize = chunk

// Transfer returns the bytes that go to a device in a second, and those that come back.
func Transfer(c pjrt.Client, d pjrt.Device) (to, from float64, err error) {
	data := fill(make([]byte, TransferSize), d.ID, 0)
	for range 1 + timings { // the first touches the pages
		start := time.Now()
		b, err := c.Upload(d, pjrt.U32(), data)
		if err != nil {
			return 0, 0, err
		}
		there := time.Now()
		err = b.Download(data)
		to, from = max(to, TransferSize/there.Sub(start).Seconds()), max(from, TransferSize/time.Since(there).Seconds())
		if b.Free(); err != nil {
			return 0, 0, err
		}
	}
	return to, from, nil
}

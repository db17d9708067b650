package pjrt

import (
	"cmp"
	"errors"
	"runtime"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tpuprobe/tpuprobe/libtpu/internal/dl"
)

// An Executable is a program compiled for certain devices, each of which runs one replica.
type Executable struct {
	plugin Plugin
	handle handle
	// order has the replica of each device, in the order in which the plugin takes their arguments.
	order []int
}

// CompileOptions returns a serialized xla.CompileOptionsProto that puts one
// replica of one partition on each device, by their ids. The field numbers
// are those of XLA's compile_options.proto and xla_data.proto.
func CompileOptions(deviceIDs ...int) []byte {
	number := func(b []byte, field protowire.Number, n int64) []byte {
		return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), uint64(n))
	}
	nested := func(b []byte, field protowire.Number, body []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), body)
	}
	var packed []byte
	for _, id := range deviceIDs {
		packed = protowire.AppendVarint(packed, uint64(id))
	}
	device, replicas := nested(nil, 1, packed), int64(len(deviceIDs)) // replica_device_ids

	assignment := number(nil, 1, replicas)     // replica_count
	assignment = number(assignment, 2, 1)      // computation_count
	assignment = nested(assignment, 3, device) // computation_devices

	build := number(nil, 1, -1)          // device_ordinal: unset, where 0 would name a device
	build = number(build, 4, replicas)   // num_replicas
	build = number(build, 5, 1)          // num_partitions
	build = nested(build, 9, assignment) // device_assignment

	return nested(nil, 3, build) // executable_build_options
}

// Compile compiles the text of a StableHLO module for some devices. Replica i runs on the i-th.
func (c Client) Compile(text string, devices ...Device) (Executable, error) {
	ids := make([]int, len(devices))
	for i, d := range devices {
		ids[i] = d.ID
	}
	var pins runtime.Pinner
	defer pins.Unpin()
	args := clientCompileArgs{client: c.handle, program: new(program)}
	pins.Pin(args.program)
	stamp(args.program)
	args.program.code, args.program.codeSize = pin(&pins, []byte(text))
	args.program.format, args.program.formatSize = pin(&pins, []byte("mlir"))
	args.compileOptions, args.compileOptionsSize = pin(&pins, CompileOptions(ids...))
	if err := c.plugin.create(&args, &args.executable); err != nil {
		return Executable{}, err
	}
	e := Executable{plugin: c.plugin, handle: args.executable, order: []int{0}}
	var err error
	if len(devices) > 1 {
		if e.order, err = e.orderOf(devices); err != nil {
			e.Free()
		}
	}
	return e, err
}

func (e Executable) orderOf(devices []Device) ([]int, error) {
	args := loadedExecutableAddressableDevicesArgs{executable: e.handle}
	if err := e.plugin.call(&args); err != nil {
		return nil, err
	}
	handles, err := dl.Slice(args.addressableDevices, args.numAddressableDevices, MaxDevices, "devices")
	order := make([]int, len(handles))
	for i, h := range handles {
		order[i] = slices.IndexFunc(devices, func(d Device) bool { return d.handle == h })
	}
	distinct := len(slices.Compact(slices.Sorted(slices.Values(order))))
	if err == nil && (slices.Contains(order, -1) || distinct != len(order) || distinct != len(devices)) {
		err = errors.New("the program was compiled for other devices than those asked for")
	}
	return order, err
}

// Run executes a program for one device that has exactly one result, and waits for it.
func (e Executable) Run(inputs ...Buffer) (Buffer, error) {
	results, err := e.RunAll([][]Buffer{inputs})
	if err != nil {
		return Buffer{}, err
	}
	return results[0], nil
}

// RunAll is Run on all devices at once, as one alone would wait for the others. Inputs and results go by replica.
func (e Executable) RunAll(inputs [][]Buffer) ([]Buffer, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	args := loadedExecutableExecuteArgs{executable: e.handle, options: new(executeOptions)}
	pins.Pin(args.options)
	stamp(args.options)
	n := len(e.order)
	inLists, outLists, out, done := make([]*handle, n), make([]*handle, n), make([]handle, n), make([]handle, n)
	for i, replica := range e.order {
		in := make([]handle, len(inputs[replica]))
		for j, b := range inputs[replica] {
			in[j] = b.handle
		}
		inLists[i], args.numArgs = pin(&pins, in)
		outLists[i], _ = pin(&pins, out[replica:])
	}
	args.argumentLists, args.numDevices = pin(&pins, inLists)
	args.outputLists, _ = pin(&pins, outLists)
	args.deviceCompleteEvents, _ = pin(&pins, done)
	if err := e.plugin.create(&args, &out[0]); err != nil {
		return nil, err
	}
	var err error
	results := make([]Buffer, n)
	for i := range n {
		results[i], err = Buffer{e.plugin, out[i]}, cmp.Or(err, e.plugin.await(done[i]))
	}
	if err != nil {
		FreeAll(results)
		return nil, err
	}
	return results, nil
}

// Free releases the executable. If that fails, closing the client releases it.
func (e Executable) Free() {
	_ = e.plugin.call(&loadedExecutableDestroyArgs{executable: e.handle})
}

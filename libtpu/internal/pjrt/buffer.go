package pjrt

import "runtime"

// An Element is the type of an array's elements.
type Element struct {
	typ  int32
	size int
}

// BF16 is the 16-bit brain floating-point type.
func BF16() Element { return Element{bufferTypeBF16, 2} }

// U32 is the unsigned 32-bit integer type.
func U32() Element { return Element{bufferTypeU32, 4} }

// S32 is the signed 32-bit integer type.
func S32() Element { return Element{bufferTypeS32, 4} }

// A Buffer is an array in a device's memory. It has one dimension, so its
// elements come back in the same order whatever layout the device prefers.
type Buffer struct {
	plugin Plugin
	handle handle
}

// Upload copies data to a device. It returns once data may be reused.
func (c Client) Upload(d Device, e Element, data []byte) (Buffer, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	args := clientBufferFromHostBufferArgs{
		client:              c.handle,
		typ:                 e.typ,
		hostBufferSemantics: hostBufferSemanticsKImmutableUntilTransferCompletes,
		device:              d.handle,
	}
	args.data, _ = pin(&pins, data)
	args.dims, args.numDims = pin(&pins, []int64{int64(len(data) / e.size)})
	if err := c.plugin.create(&args, &args.buffer); err != nil {
		return Buffer{}, err
	}
	b := Buffer{c.plugin, args.buffer}
	if err := c.plugin.await(args.doneWithHostBuffer); err != nil {
		b.Free()
		return Buffer{}, err
	}
	return b, nil
}

// Download copies the buffer into dst, which must be of the buffer's size.
func (b Buffer) Download(dst []byte) error {
	var pins runtime.Pinner
	defer pins.Unpin()
	args := bufferToHostBufferArgs{src: b.handle}
	args.dst, args.dstSize = pin(&pins, dst)
	if err := b.plugin.call(&args); err != nil {
		return err
	}
	return b.plugin.await(args.event)
}

// FreeAll releases buffers.
func FreeAll(buffers []Buffer) {
	for _, b := range buffers {
		b.Free()
	}
}

// Free releases the buffer. If that fails, closing the client releases it.
func (b Buffer) Free() {
	_ = b.plugin.call(&bufferDestroyArgs{buffer: b.handle})
}

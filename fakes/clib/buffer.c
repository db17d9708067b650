// Buffers: a device's memory is the heap, counted against its HBM.
#include <stdlib.h>
#include <string.h>

#include "pjrt.h"

error new_buffer(struct device *d, int type, size_t size, struct buffer **out) {
	bool full = (d->faulty && fault("fail-alloc")) || (settings.hbm && d->in_use + (int64_t)size > settings.hbm);
	unsigned char *bytes = full ? NULL : malloc(size + 1);
	if (!bytes) return errorf("RESOURCE_EXHAUSTED: Error allocating device buffer: Attempting to allocate %zu bytes", size);
	d->in_use += size;
	*out = allocate(1, sizeof **out);
	**out = (struct buffer){d, type, size, bytes};
	return NULL;
}

error buffer_upload(struct upload_args *a) {
	ENTER("PJRT_Client_BufferFromHostBuffer", a, out);
	if ((a->type != BF16 && a->type != U32 && a->type != S32) || a->stride_count || !a->device)
		return errorf("the fake takes only dense bf16, u32 and s32 arrays, for a given device");
	size_t size = a->type == BF16 ? 2 : 4;
	for (size_t i = 0; i < a->rank; i++) size *= a->dims[i];
	error err = new_buffer(a->device, a->type, size, &a->out);
	if (err) return err;
	memcpy(a->out->bytes, a->data, size);
	if (a->device->faulty && fault("wrong-hbm") && a->type == U32) a->out->bytes[size / 2] ^= 0x10;
	a->done = new_event();
	return NULL;
}

error buffer_download(struct download_args *a) {
	ENTER("PJRT_Buffer_ToHostBuffer", a, done);
	if (!a->to) {
		a->room = a->buffer->size;
		return NULL;
	}
	if (a->room < a->buffer->size) return errorf("dst_size %zu is less than the buffer's %zu", a->room, a->buffer->size);
	memcpy(a->to, a->buffer->bytes, a->buffer->size);
	a->done = new_event();
	return NULL;
}

error buffer_destroy(struct object_args *a) {
	ENTER("PJRT_Buffer_Destroy", a, object);
	struct buffer *b = a->object;
	b->device->in_use -= b->size;
	free(b->bytes);
	free(b);
	return NULL;
}

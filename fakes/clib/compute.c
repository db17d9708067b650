// Compiles the few programs that the fake knows, and runs the product of two
// square bfloat16 matrices.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pjrt.h"

static uint64_t take_varint(text *t) {
	uint64_t n = 0;
	for (int shift = 0; t->size && shift < 64; shift += 7) {
		unsigned char byte = *t->data++;
		t->size--;
		n |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80) break;
	}
	return n;
}

// field returns the bytes of a protobuf message's field; none if it is absent.
static text field(text message, uint64_t number) {
	while (message.size) {
		uint64_t tag = take_varint(&message), size = take_varint(&message);
		if (tag % 8 == 0) continue; // a number, which has just been skipped
		if (tag % 8 != 2 || size > message.size) break;
		if (tag / 8 == number) return (text){message.data, size};
		message = (text){message.data + size, message.size - size};
	}
	return (text){NULL, 0};
}

// number returns a protobuf message's number; 0 if it is absent.
static uint64_t number(text message, uint64_t wanted) {
	while (message.size) {
		uint64_t tag = take_varint(&message), value = take_varint(&message);
		if (tag == wanted * 8) return value;
		if (tag % 8 == 2 && value <= message.size) message = (text){message.data + value, message.size - value};
	}
	return 0;
}

// recognize tells a program by its main operation, and its size by the type that follows that.
static bool recognize(const char *code, struct executable *e) {
	bool loops = strstr(code, "stablehlo.while");
	const char *at, *type = "tensor<";
	if ((at = strstr(code, "stablehlo.dot_general"))) e->kind = loops ? PRODUCTS : PRODUCT;
	else if (loops && (at = strstr(code, "stablehlo.iota"))) e->kind = SWEEPS;
	else if ((at = strstr(code, "stablehlo.collective_permute"))) e->kind = SWAP, type = ": (tensor<";
	else if ((at = strstr(code, "stablehlo.all_reduce"))) e->kind = ALL_REDUCE, type = ": (tensor<";
	if (!at || !(at = strstr(at, type)) || sscanf(at + strlen(type), "%zu", &e->size) != 1) return false;
	return e->kind == ALL_REDUCE || e->count == (e->kind == SWAP ? 2 : 1);
}

error compile(struct compile_args *a) {
	ENTER("PJRT_Client_Compile", a, out);
	if (fault("hang-compile")) hang();
	const struct program *p = a->program;
	if (p->head.size < sizeof *p || p->format.size != 4 || memcmp(p->format.data, "mlir", 4)) return errorf("the program is not MLIR");

	// executable_build_options.device_assignment.computation_devices.replica_device_ids
	text build = field(a->options, 3), ids = field(field(field(build, 9), 3), 1);
	struct executable *e = allocate(1, sizeof *e + ids.size * sizeof *e->devices);
	for (size_t i = 0; i < a->client->count; i++)
		if (a->client->devices[i].faulty) e->faulty = &a->client->devices[i];
	// The order of the arguments need not be that of the replicas, so here it is the reverse.
	for (uint64_t id; ids.size && (id = take_varint(&ids)) < a->client->count; e->count++) {
		memmove(e->devices + 1, e->devices, e->count * sizeof *e->devices);
		e->devices[0] = &a->client->devices[id];
	}
	char *code = strndup(p->code.data, p->code.size);
	error err = NULL;
	if (!e->count || e->count != number(build, 4)) err = errorf("the compile options do not assign one of this client's devices to each replica");
	else if (!code || !recognize(code, e) || (e->kind != PRODUCT && fault("product-only"))) err = errorf("the fake does not know this program");
	free(code);
	if (err) free(e);
	else a->out = e;
	return err;
}

error executable_devices(struct executable_devices_args *a) {
	ENTER("PJRT_LoadedExecutable_AddressableDevices", a, count);
	a->out = a->executable->devices;
	a->count = a->executable->count;
	return NULL;
}

union number {
	uint32_t bits;
	float value;
};

static float widen(uint16_t bf16) { return (union number){.bits = (uint32_t)bf16 << 16}.value; }

// narrow rounds to the nearest, and a tie to even.
static uint16_t narrow(float value) {
	uint32_t bits = (union number){.value = value}.bits;
	return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static void multiply(size_t n, const uint16_t *left, const uint16_t *right, uint16_t *out) {
	float *restrict wide = allocate(n * n, sizeof *wide), *restrict row = allocate(n, sizeof *row);
	for (size_t i = 0; i < n * n; i++) wide[i] = widen(right[i]);
	for (size_t i = 0; i < n; i++) {
		memset(row, 0, n * sizeof *row);
		for (size_t k = 0; k < n; k++) {
			float a = widen(left[i * n + k]);
			for (size_t j = 0; j < n; j++) row[j] += a * wide[k * n + j];
		}
		for (size_t j = 0; j < n; j++) out[i * n + j] = narrow(row[j]);
	}
	free(row);
	free(wide);
}

static error run_product(struct execute_args *a) {
	struct buffer **in = a->inputs[0], **out = a->outputs[0];
	struct device *d = in[0]->device;
	size_t n = a->executable->size;
	error err = new_buffer(d, BF16, 2 * n * n, out);
	if (err) return err;
	uint16_t *result = (uint16_t *)out[0]->bytes;
	multiply(n, (uint16_t *)in[0]->bytes, (uint16_t *)in[1]->bytes, result);
	if (d->faulty && fault("wrong-bit")) result[(3 * n + 17) % (n * n)] ^= 0x20;
	return NULL;
}

error execute(struct execute_args *a) {
	ENTER("PJRT_LoadedExecutable_Execute", a, device);
	if (fault("newer-pjrt"))
		return errorf("Unexpected PJRT_ExecuteOptions size: expected %zu, got %zu.", a->options->size + 40, a->options->size);
	const struct executable *e = a->executable;
	bool product = e->kind == PRODUCT, exchange = e->kind == SWAP || e->kind == ALL_REDUCE;
	size_t inputs = product ? 2 : 1, size = product ? 2 * e->size * e->size : exchange ? 4 * e->size : 4;
	if (!a->options || !a->options->size || a->device_count != e->count || a->input_count != inputs || a->device)
		return errorf("the program takes options and %zu arguments, on each device that it was compiled for", inputs);
	for (size_t i = 0; i < e->count; i++) {
		for (struct buffer **in = a->inputs[i]; in < a->inputs[i] + inputs; in++)
			if ((*in)->device != e->devices[i] || (*in)->type != (product ? BF16 : S32) || (*in)->size != size)
				return errorf("an argument has the wrong device, type or size");
		if (e->devices[i]->faulty && fault("hang-execute")) hang();
		if (e->devices[i]->faulty && fault("slow-device")) take_seconds(0.05);
	}
	error err = product ? run_product(a) : exchange ? run_exchange(a) : run_loop(a);
	for (size_t i = 0; !err && a->done && i < e->count; i++) a->done[i] = new_event();
	return err;
}

error executable_destroy(struct object_args *a) {
	ENTER("PJRT_LoadedExecutable_Destroy", a, object);
	free(a->object);
	return NULL;
}

// The programs besides the plain product: exchanges between devices, which really
// move the numbers, and timed loops, which only take as long as a chip would.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "pjrt.h"

void take_seconds(double seconds) {
	struct timespec rest = {.tv_sec = seconds, .tv_nsec = (seconds - (time_t)seconds) * 1e9};
	while (nanosleep(&rest, &rest) < 0 && errno == EINTR) continue;
}

static int chip_of(const struct device *d) { return d->local / settings.devices_per_chip; }

// The faulty link is that between the first chip and the faulty device's.
static bool crosses_faulty_link(const struct executable *e, const struct device *from, const struct device *to) {
	int a = chip_of(from), b = chip_of(to);
	return a != b && a * b == 0 && a + b == chip_of(e->faulty);
}

// receive adds the numbers of one device to the result of another.
static void receive(const struct executable *e, const struct buffer *from, struct buffer *to) {
	uint32_t *sums = (uint32_t *)to->bytes;
	for (size_t i = 0; i < e->size; i++) sums[i] += ((const uint32_t *)from->bytes)[i];
	if (!crosses_faulty_link(e, from->device, to->device)) return;
	if (fault("hang-link")) hang();
	if (fault("bad-link") && to->device->local == 0) sums[e->size / 2] ^= 0x400; // one way only
}

// Each device of a swap gets the other's numbers, and each of an all-reduce everyone's.
error run_exchange(struct execute_args *a) {
	const struct executable *e = a->executable;
	for (size_t to = 0; to < e->count; to++) {
		error err = new_buffer(e->devices[to], S32, 4 * e->size, a->outputs[to]);
		if (err) return err;
		memset(a->outputs[to][0]->bytes, 0, 4 * e->size);
		for (size_t from = 0; from < e->count; from++) {
			bool sends = fault("one-replica") ? from == to : e->kind == ALL_REDUCE || from != to;
			if (sends) receive(e, a->inputs[from][0], a->outputs[to][0]);
		}
	}
	return NULL;
}

// A loop's result is how many elements came out right.
error run_loop(struct execute_args *a) {
	const struct executable *e = a->executable;
	struct device *d = e->devices[0];
	double side = e->size, turns = *(int32_t *)a->inputs[0][0]->bytes;
	double seconds = e->kind == PRODUCTS ? 2 * side * side * side / 200e12 : 8 * side * side / 800e9;
	take_seconds(turns * seconds * (e->kind == SWEEPS && d->faulty && fault("slow-hbm") ? 50 : 1));
	error err = new_buffer(d, S32, 4, a->outputs[0]);
	if (err) return err;
	bool wrong = d->faulty && fault("wrong-when-hot") && ++d->loops > 40;
	*(int32_t *)a->outputs[0][0]->bytes = e->size * e->size - wrong;
	return NULL;
}

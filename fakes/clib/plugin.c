// The PJRT table, and the functions for the plugin itself, errors and events.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pjrt.h"

bool initialized;

static void error_destroy(struct object_args *a) {
	called("PJRT_Error_Destroy");
	free(a->object);
}

static void error_message(struct text_args *a) {
	called("PJRT_Error_Message");
	a->out = text_of(a->object);
}

static error initialize(struct head *a) {
	(void)a;
	called("PJRT_Plugin_Initialize");
	if (fault("lib-segfault")) segfault();
	// libtpu leaves a warning in this variable when nothing tells it the type.
	setenv("TPU_ACCELERATOR_TYPE", "WARNING: could not determine TPU accelerator type", 0);
	error err = take_lock();
	initialized = !err;
	return err;
}

struct value int_value(const char *name, int64_t number) {
	return (struct value){.head.size = sizeof(struct value), .name = text_of(name), .type = INT, .number = number, .count = 1};
}

struct value list_value(const char *name, const int64_t *list, size_t count) {
	return (struct value){.head.size = sizeof(struct value), .name = text_of(name), .type = INT_LIST, .list = list, .count = count};
}

static error attributes(struct plugin_attributes_args *a) {
	ENTER("PJRT_Plugin_Attributes", a, count);
	static const int64_t current[] = {1, 13, 0}, minimum[] = {0, 9, 0};
	static struct value values[3];
	values[0] = int_value("xla_version", 2);
	values[1] = list_value("stablehlo_current_version", current, 3);
	values[2] = list_value("stablehlo_minimum_version", minimum, 3);
	a->out = values;
	a->count = 3;
	return NULL;
}

// All work is done by the time that its call returns, so an event holds nothing.
void *new_event(void) { return allocate(1, 1); }

static error event_await(struct object_args *a) {
	ENTER("PJRT_Event_Await", a, object);
	return NULL;
}

static error event_destroy(struct object_args *a) {
	ENTER("PJRT_Event_Destroy", a, object);
	free(a->object);
	return NULL;
}

static const struct table {
	struct head head, version;
	int major, minor;
	void *slots[87];
} table = {
	.head.size = sizeof table,
	.version.size = sizeof(struct head) + 2 * sizeof(int),
	.minor = 75,
	.slots = {
		[0] = error_destroy,
		[1] = error_message,
		[3] = initialize,
		[4] = attributes,
		[5] = event_destroy,
		[8] = event_await,
		[10] = client_create,
		[11] = client_destroy,
		[12] = client_platform_name,
		[14] = client_platform_version,
		[16] = client_devices,
		[20] = compile,
		[22] = buffer_upload,
		[23] = description_id,
		[24] = description_process,
		[25] = description_attributes,
		[26] = description_kind,
		[29] = device_description,
		[31] = device_local_id,
		[34] = device_memory,
		[50] = executable_destroy,
		[52] = executable_devices,
		[55] = execute,
		[58] = buffer_destroy,
		[70] = buffer_download,
		[82] = topology_create,
		[83] = topology_destroy,
		[84] = topology_platform_name,
		[85] = topology_platform_version,
		[86] = topology_devices,
	},
};

// short_table ends before the client's functions, at the edge of a page that
// cannot be read: a caller that ignores the table's size crashes.
static const void *short_table(void) {
	size_t page = sysconf(_SC_PAGESIZE), size = offsetof(struct table, slots[10]);
	char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE) < 0) abort();
	struct table old = table;
	old.head.size = size;
	old.minor = 30;
	return memcpy(pages + page - size, &old, size);
}

EXPORT const void *GetPjrtApi(void) {
	called("GetPjrtApi");
	static const void *chosen;
	if (!chosen) chosen = fault("lib-old") ? short_table() : &table;
	return chosen;
}

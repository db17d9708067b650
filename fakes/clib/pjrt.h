// The fake's view of the PJRT C API. A struct marked AS must lie in memory as
// the start of the real struct of that name does; a test holds each to that.
#pragma once

#include "fake.h"

#define AS(real)

struct head {
	size_t size;
	void *extensions;
};

enum { STRING = 0, INT = 1, INT_LIST = 2 }; // the types of a value
enum { BF16 = 13, U32 = 8, S32 = 4 };         // the types of an element

struct value { AS(PJRT_NamedValue)
	struct head head;
	text name;
	int type;
	union { const char *string; int64_t number; const int64_t *list; };
	size_t count;
};

// A device serves as its own description.
struct device {
	int id, process, local;
	int64_t coords[3], in_use;
	struct value attributes[2];
	bool faulty; // the one that a fault of one device hits
	int loops;   // that it has run
};

// A system is a topology or a client.
struct system {
	struct device *devices, **list;
	size_t count;
	int *fds;
	size_t fd_count;
};

struct buffer {
	struct device *device;
	int type;
	size_t size;
	unsigned char *bytes;
};

struct executable {
	enum { PRODUCT, PRODUCTS, SWEEPS, SWAP, ALL_REDUCE } kind;
	size_t size; // the side of a matrix, or the length of what is exchanged
	size_t count;
	struct device *faulty, *devices[];
};

// Many functions have the same shape of arguments.
struct object_args { AS(PJRT_Buffer_Destroy_Args)
	struct head head;
	void *object;
};
struct text_args { AS(PJRT_Error_Message_Args)
	struct head head;
	void *object;
	text out;
};
struct number_args { AS(PJRT_DeviceDescription_Id_Args)
	struct head head;
	struct device *device;
	int out;
};
struct devices_args { AS(PJRT_Client_AddressableDevices_Args)
	struct head head;
	struct system *system;
	struct device **out;
	size_t count;
};
struct executable_devices_args { AS(PJRT_LoadedExecutable_AddressableDevices_Args)
	struct head head;
	struct executable *executable;
	struct device **out;
	size_t count;
};
struct plugin_attributes_args { AS(PJRT_Plugin_Attributes_Args)
	struct head head;
	const struct value *out;
	size_t count;
};
struct device_attributes_args { AS(PJRT_DeviceDescription_Attributes_Args)
	struct head head;
	struct device *device;
	size_t count;
	const struct value *out;
};
struct description_args { AS(PJRT_Device_GetDescription_Args)
	struct head head;
	struct device *device;
	struct device *out;
};
struct statistic {
	int64_t value;
	bool set;
};
struct memory_args { AS(PJRT_Device_MemoryStats_Args)
	struct head head;
	struct device *device;
	int64_t in_use;
	struct statistic peak;
	struct statistic allocations;
	struct statistic largest;
	struct statistic limit;
};
struct topology_args { AS(PJRT_TopologyDescription_Create_Args)
	struct head head;
	text name;
	const struct value *options;
	size_t count;
	struct system *out;
};
struct client_args { AS(PJRT_Client_Create_Args)
	struct head head;
	const struct value *options;
	size_t count;
	void *get;
	void *get_state;
	void *put;
	void *put_state;
	struct system *out;
};
struct program { AS(PJRT_Program)
	struct head head;
	text code;
	text format;
};
struct compile_args { AS(PJRT_Client_Compile_Args)
	struct head head;
	struct system *client;
	const struct program *program;
	text options;
	struct executable *out;
};
struct upload_args { AS(PJRT_Client_BufferFromHostBuffer_Args)
	struct head head;
	struct system *client;
	const void *data;
	int type;
	const int64_t *dims;
	size_t rank;
	const int64_t *strides;
	size_t stride_count;
	int semantics;
	struct device *device;
	void *memory;
	void *layout;
	void *done;
	struct buffer *out;
};
struct download_args { AS(PJRT_Buffer_ToHostBuffer_Args)
	struct head head;
	struct buffer *buffer;
	void *layout;
	void *to;
	size_t room;
	void *done;
};
struct execute_args { AS(PJRT_LoadedExecutable_Execute_Args)
	struct head head;
	struct executable *executable;
	struct head *options;
	struct buffer ***inputs;
	size_t device_count;
	size_t input_count;
	struct buffer ***outputs;
	void **done;
	struct device *device;
};

// ENTER starts a function that returns an error. As XLA does, it refuses
// arguments that claim to end before the last field that is used.
#define ENTER(name, args, last) \
	do { \
		called(name); \
		if ((args)->head.size < offsetof(__typeof__(*(args)), last) + sizeof((args)->last)) \
			return errorf("%s: struct_size %zu is too small", name, (args)->head.size); \
	} while (0)

// plugin.c
extern bool initialized;
struct value int_value(const char *name, int64_t number);
struct value list_value(const char *name, const int64_t *list, size_t count);
void *new_event(void);

// topology.c
struct system *new_system(const int64_t shape[3], const int64_t host[3], size_t chips);
void free_system(struct system *);
text platform_version(void);
error topology_create(struct topology_args *);
error topology_destroy(struct object_args *);
error topology_platform_name(struct text_args *);
error topology_platform_version(struct text_args *);
error topology_devices(struct devices_args *);
error description_id(struct number_args *);
error description_process(struct number_args *);
error description_attributes(struct device_attributes_args *);
error description_kind(struct text_args *);

// client.c
error client_create(struct client_args *);
error client_destroy(struct object_args *);
error client_platform_name(struct text_args *);
error client_platform_version(struct text_args *);
error client_devices(struct devices_args *);
error device_description(struct description_args *);
error device_local_id(struct number_args *);
error device_memory(struct memory_args *);

// buffer.c
error new_buffer(struct device *, int type, size_t size, struct buffer **out);
error buffer_upload(struct upload_args *);
error buffer_download(struct download_args *);
error buffer_destroy(struct object_args *);

// compute.c
error compile(struct compile_args *);
error execute(struct execute_args *);
error executable_devices(struct executable_devices_args *);
error executable_destroy(struct object_args *);

// programs.c
void take_seconds(double);
error run_exchange(struct execute_args *);
error run_loop(struct execute_args *);

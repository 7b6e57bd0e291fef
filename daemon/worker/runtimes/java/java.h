/* HotSpot 11, 17, 21 and 25. The JVM exports tables of its own types for debuggers, so few offsets are written here. */
#pragma once

#include "bpf/abi/runtimes/java.h"
#include "daemon/worker/runtimes/runtime.h"
#include "lib/base/map.h"
#include "lib/elf/cursor.h"

#define JAVA_COLLECTORS 3
#define JAVA_LOCK_STACK 8

struct java_offsets {
#define ITEM(member, ...) uint64_t member;
#define AS(...)
#include "daemon/worker/runtimes/java/offsets.def"
#undef ITEM
#undef AS
	uint64_t heap_is_paused; /* a later update of 21 has renamed it */
};

/* The JVM's options that matter here. */
struct java_flags {
	bool narrow_objects, narrow_classes, compact_headers;
	bool z, generational_z, g1, serial, parallel;
	bool places_everywhere; /* compiled code knows its lines between safepoints too */
};

/* What a JavaThread had when it was last read. */
struct java_thread {
	uint64_t address, stack_top, stack_bytes, id;
	uint64_t locked[JAVA_LOCK_STACK]; /* the objects that it has locked without a monitor */
};

/* What the garbage collector's pauses have come to so far. */
struct java_collector {
	uint64_t count_at, time_at, began_at, ended_at; /* its counters in the target; 0 without them */
	uint64_t count, total_ns;
	bool is_open;
	uint64_t open_ns; /* told of a pause that has not ended */
};

struct java_pause {
	uint64_t seen_ns; /* on the kernel's clock */
	uint64_t count, ns, length_ns;
	const char *kind;
	char cause[48];
};

struct java_pauses {
	struct java_collector collectors[JAVA_COLLECTORS];
	uint64_t cause_at, last_cause_at;
	uint64_t looked_ns[2];       /* the last time, and the one before */
	VEC(struct java_pause) seen; /* until the stream has come to their time */
};

struct java {
	unsigned version;
	struct java_offsets at;
	struct java_flags flags;
	struct java_layout layout;
	uint64_t class_base;
	uint8_t class_shift;

	VEC(struct java_thread) threads;
	uint64_t relist_ns; /* when they may be listed again */
	struct map locks;   /* what is known of each that was waited for */
	struct map names;   /* by the address that stands for a lock in the capture, to the hash of its name */
	struct map misses;  /* by stack, how often no constant held the lock that was waited for there */
	struct java_pauses pauses;
};

static inline struct java *java_of(const struct runtime *runtime)
{
	return runtime->state;
}

/* tables.c */

/* One of the exported tables: where its rows are, and where in a row its columns. */
struct java_table {
	uint64_t rows, stride;
	uint64_t type, field, is_static, offset, address; /* a table of types has only `type`, and sizes at `offset` */
};

/* Fills in the version, the offsets and the flags. */
int java_read_tables(struct runtime *runtime, const struct java_table *fields, const struct java_table *types,
		     struct error *why);
/* An unsigned number of `size` bytes, or 0. */
uint64_t java_read(const struct runtime *runtime, uint64_t address, size_t size);
/* A string of the JVM's own, cut to fit. Returns false unless it is printable ASCII. */
bool java_read_text(const struct runtime *runtime, uint64_t address, char *text, size_t size);

/* layout.c */

/* Fills in the layout, from the offsets and flags. */
int java_find_layout(struct runtime *runtime, struct error *why);

/* classes.c. The caller frees each text, which is NULL if it cannot be read. */

struct java_field {
	uint32_t name; /* its index in the class's constant pool */
	uint32_t offset;
	bool is_constant; /* static and final */
};

typedef VEC(struct java_field) java_field_list;

/* A number of HotSpot's compressed streams. */
uint32_t java_take_number(unsigned version, struct cursor *cursor);
/* The address of an entry of a constant pool; 0 if there is none such. */
uint64_t java_pool_entry(const struct runtime *runtime, uint64_t pool, uint32_t index);
char *java_pool_text(const struct runtime *runtime, uint64_t pool, uint32_t index);
/* "java.util.Map$Entry". */
char *java_class_name(const struct runtime *runtime, uint64_t class);
uint64_t java_class_of(const struct runtime *runtime, uint64_t class_bits);
/* Those that the class itself declares. The caller frees the list. */
java_field_list java_fields(const struct runtime *runtime, uint64_t class);
/* 0 if the class declares no such field. */
uint32_t java_field_offset(const struct runtime *runtime, uint64_t class, const char *name);
/* The object that a field of one of the JVM's own structures refers to. */
uint64_t java_read_root(const struct runtime *runtime, uint64_t address);
/* The object that a field of an object refers to. */
uint64_t java_read_reference(const struct runtime *runtime, uint64_t address);
uint64_t java_read_class_bits(const struct runtime *runtime, uint64_t object);

/* methods.c */

/* One method's part of a frame. */
struct java_scope {
	uint64_t method;
	int32_t bytecode; /* the offset of the one that runs; negative if unknown */
};

struct java_method {
	uint64_t pool, class;
	uint64_t code, lines_end; /* its bytecode is followed by its table of lines, if that has an end */
	uint32_t code_bytes, name;
};

bool java_read_method(const struct runtime *runtime, uint64_t address, struct java_method *method);
/* 0 if the table does not say. */
uint32_t java_line_at(unsigned version, struct bytes table, uint32_t bytecode);
bool java_name_frame(struct runtime *runtime, uint64_t first, uint64_t second, struct naming *naming);

/* points.c */

/* A place in compiled code for which the JVM knows the methods and their bytecodes. */
struct java_point {
	uint32_t offset;
	uint32_t scope; /* where the innermost is described; 0 for none */
};

struct java_code {
	uint64_t address;
	VEC(struct java_point) points; /* by offset */
};

struct java_sides {
	uint32_t before, after;
	bool is_in_bare_loop; /* one that has no point */
};

/* The scopes that the code passes last before the offset, and first after it. */
struct java_sides java_sides_of(const struct runtime *runtime, const struct java_code *code, uint32_t offset,
				bool is_at_ip);

/* scopes.c */

#define JAVA_MOST_SCOPES 48

/* The methods of a pair of TAG_FRAME, innermost first. Returns how many, or 0 if the frame is no longer there. */
size_t java_scopes(const struct runtime *runtime, uint64_t first, uint64_t second,
		   struct java_scope scopes[JAVA_MOST_SCOPES]);

/* threads.c */

void java_list_threads(struct runtime *runtime);
/* Its pthread_t. */
uint64_t java_thread_handle(const struct runtime *runtime, uint64_t thread);
/* The JavaThread of the thread with that pthread_t, or 0. */
uint64_t java_thread_of(const struct runtime *runtime, uint64_t handle);
/* The JavaThread that a monitor's word for its owner stands for, or 0. With a `monitor`, that word is what it has now,
 * and an anonymous owner is looked for too. */
uint64_t java_monitor_owner(struct runtime *runtime, uint64_t word, uint64_t monitor);

/* locks.c */

void java_identify_wait(struct runtime *runtime, const struct runtime_wait *from, struct lock_identity *identity,
			struct runtime_lock *answer);
bool java_read_owner(struct runtime *runtime, const struct traced_thread *waiter, uint64_t *owner);

/* pauses.c */

/* Adds to pauses.seen what the collector has done since the last look. */
void java_look_for_pauses(struct runtime *runtime, uint64_t now_ns);
void java_tick(struct runtime *runtime, struct locator *locator, struct traced_process *process, uint32_t zones);

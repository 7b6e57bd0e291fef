/* CPython 3.9 to 3.14, read from outside. */
#pragma once

#include "bpf/abi/runtimes/python.h"
#include "daemon/worker/runtimes/runtime.h"
#include "lib/base/map.h"

struct python_version {
	unsigned minor;
	struct python_offsets walker;
	/* From 3.13 the runtime begins with a table of offsets, and these two are places in that. */
	uint16_t interpreter_threads, gil;
	uint16_t runtime_interpreters;
	uint8_t code_name, code_first_line, code_lines, code_bytecode;
	uint8_t ascii_text, wide_text;
};

struct python {
	const struct python_version *version;
	struct python_layout layout;
	uint64_t string_type, bytes_type;
	struct map lock_types;    /* enum python_lock, by the type's address */
	struct map signal_frames; /* bool, by a frame's words: a lock that is waited for there is a signal */
};

static inline const struct python *python_of(const struct runtime *runtime)
{
	return runtime->state;
}

/* NULL unless CPython 3.`minor` can be read. */
const struct python_version *python_version(unsigned minor);

/* objects.c */

/* As runtime_type's. */
bool python_name_frame(struct runtime *runtime, uint64_t code, uint64_t place, struct naming *naming);

/* lines.c */

/* The line of the instruction that is `offset` bytes into the bytecode, by a code object's table; 0 if it has none. */
uint32_t python_line_at(unsigned minor, struct bytes table, uint32_t first_line, int32_t offset);

/* locks.c: as runtime_type's. */

void python_identify_wait(struct runtime *runtime, const struct runtime_wait *wait, struct lock_identity *lock,
			  struct runtime_lock *answer);
bool python_read_owner(struct runtime *runtime, const struct traced_thread *waiter, uint64_t *owner);

/* One event, as writers take it and the reader gives it. proto/events.def says what its arguments mean. */
#pragma once

#include "lib/base/base.h"
#include "proto/event_args.h"
#include "proto/processors.h"

#define ENTRY_MAX_ARGS 16
#define ENTRY_MAX_DATA 3
#define ENTRY_NO_CPU UINT32_MAX

struct entry {
	uint64_t time_ns; /* since the capture began */
	uint32_t type;
	uint32_t tid; /* 0 for entries about the capture itself */
	uint32_t pid; /* not stored: the reader fills it in from the resync and lifecycle entries */
	uint32_t cpu;
	uint32_t location; /* the call site, as an id in the dictionary, or 0 */
	uint32_t stack;    /* an id in the dictionary, or 0 */
	uint32_t flags;    /* enum entry_flag */
	uint32_t weight;   /* with ENTRY_IN_BURST, how many such events it stands for; otherwise 0 */
	uint8_t arg_count, data_count;
	uint8_t processor; /* enum processor; not stored: the reader fills it in from the header */
	/* The reader zeroes those that the event table names and the entry lacks. */
	union {
		uint64_t arg[ENTRY_MAX_ARGS]; /* for code that goes by the event table, whatever the type */
		union event_args as;
	};
	struct bytes data[ENTRY_MAX_DATA];
	struct bytes payload; /* only at --level data */
};

_Static_assert(sizeof(union event_args) <= ENTRY_MAX_ARGS * sizeof(uint64_t), "every type's arguments fit an entry");

/* In an entry's initialiser, its type and all of its arguments: ENTRY_OF(MARK, .baseline = true). */
#define ENTRY_OF(name, ...) .type = EV_##name, .as.name = {__VA_ARGS__}, .arg_count = EVENT_ARG_COUNT(name)

static inline struct syscall_abi entry_syscall_abi(const struct entry *entry)
{
	return (struct syscall_abi){.processor = entry->processor, .compat = entry->flags & ENTRY_COMPAT};
}

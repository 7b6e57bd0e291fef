/* One event, as writers take it and the reader gives it. proto/events.def says what its arguments mean. */
#pragma once

#include "lib/base/base.h"
#include "proto/taxonomy.h"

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
	uint8_t arg_count, data_count;
	uint64_t arg[ENTRY_MAX_ARGS]; /* the reader zeroes those that the event table names and the entry lacks */
	struct bytes data[ENTRY_MAX_DATA];
	struct bytes payload; /* only at --level data */
};

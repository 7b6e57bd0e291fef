/* What to record. One table defines each setting for flags, configuration files, the control protocol and help. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/vec.h"
#include "proto/taxonomy.h"

enum children {
	CHILDREN_EXACT,
	CHILDREN_LATE,
	CHILDREN_NONE,
};

enum trigger_kind {
	TRIGGER_LOCK_WAIT,
	TRIGGER_DEADLOCK,
	TRIGGER_SYSCALL,
	TRIGGER_SIGNAL,
	TRIGGER_EXIT,
};

/* One --dump-on condition. */
struct trigger {
	enum trigger_kind kind;
	uint64_t value; /* nanoseconds, or a signal's number */
};

typedef VEC(char *) string_list;

/* Defaults are filled in. For limits, 0 is none. */
struct settings {
	char *name;
	uint32_t zones;	  /* ZONE_BITs, ZONE_PROCESS among them */
	bool zones_named; /* the user chose them */
	uint32_t stacks;  /* the zones whose events carry stacks */
	enum children children;
	uint64_t for_ns;
	uint64_t max_size_bytes;
	uint32_t max_overhead_ppm;
	uint64_t buffer_bytes; /* --buffer-size: each kernel ring, a power of two from 4 KiB; 0 to go by CPU count */
	uint64_t slice_bytes;  /* --slice-size: compressed bytes after which a new slice begins */
	uint32_t frequency_hz;

	uint64_t ring_ns, after_ns, cooldown_ns;
	VEC(struct trigger) dump_on;
	uint64_t keep_ns, keep_count, max_disk_bytes;

	enum level level;
	uint32_t rate;
	uint64_t count, log_frequency;
	string_list functions, memory, watches, usdts;
};

/* What tracing costs the target. Pure arithmetic. */
#pragma once

#include "lib/base/base.h"
#include "proto/taxonomy.h"

/* Attaching uprobes takes some 30 ms for each process, and holds up every fork on the machine meanwhile. So under a
 * limit, their zones are sampled in a target that has more processes than this, or starts more in a second. */
#define MOST_WHOLE_PROCESSES 8

/* Running totals. */
struct usage {
	uint64_t wall_ns;
	uint64_t cpu_ns;               /* of the target, with what tracing added */
	uint64_t added_ns[ZONE_COUNT]; /* to the target's CPU time */
	uint64_t others_ns;            /* what the syscall zone added to other processes, for each CPU of the machine */
	uint64_t held_ns;              /* for which the launcher has stopped the target's processes */
	uint64_t stopping_ns;          /* the part of cpu_ns that those stops have cost */
	uint64_t run_delay_ns;         /* for which a launched command has otherwise waited for a CPU */
	uint64_t worker_ns;            /* of CPU time */
	uint64_t waits, chosen_waits, long_waits; /* as in struct cpu_state */
	bool cpu_lags;
};

/* In millionths of `own_ns`. */
struct cost {
	uint32_t zone_ppm[ZONE_COUNT], total_ppm;
	uint32_t others_ppm; /* of the machine */
	uint64_t own_ns;
};

/* How a capture keeps its overhead limit. All zeros records everything. */
struct sampling {
	uint32_t sampled, shed;           /* zones */
	uint32_t crowded;                 /* those that are sampled for the number of processes alone */
	uint32_t wait_rate, long_wait_ns; /* as in struct control */
	/* The reason for the latest cut: what each zone and all of them cost in full, and what other captures did. */
	uint32_t zone_ppm[ZONE_COUNT], total_ppm, shared_ppm;
};

uint32_t budget_ppm(double part, uint64_t whole);
/* The CPU time that the target would have used anyway. One that is mostly idle counts as using a tenth of a CPU. */
uint64_t budget_own_ns(const struct usage *from, const struct usage *to);
/* The time added against that. Over a short time an idle target counts as using up to half of a CPU, so that a few
 * calls do not read as a high cost. */
struct cost budget_cost(const struct usage *from, const struct usage *to);

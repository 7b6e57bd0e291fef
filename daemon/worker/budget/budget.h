/* What tracing costs the target, and which zones must go to keep that under a limit. Pure arithmetic. */
#pragma once

#include "lib/base/base.h"
#include "proto/taxonomy.h"

/* Running totals. */
struct usage {
	uint64_t wall_ns;
	uint64_t cpu_ns;               /* of the target, with what tracing added */
	uint64_t added_ns[ZONE_COUNT]; /* hits times their calibrated cost */
	uint64_t others_ns;            /* what the syscall zone added to other processes, for each CPU of the machine */
	bool cpu_lags;
};

/* In millionths. */
struct cost {
	uint32_t zone_ppm[ZONE_COUNT], total_ppm;
	uint32_t others_ppm;
};

/* The time added against the CPU time that the target would have used anyway. A target that is mostly idle counts as
 * using a tenth of a CPU, and over a short time up to half of one, so that a brief burst sheds nothing. */
struct cost budget_cost(const struct usage *from, const struct usage *to);
/* Those of `zones` to shed, costliest first, so that the rest and `shared_ppm` are within the limit. */
uint32_t budget_excess(const struct cost *cost, uint32_t zones, uint32_t shared_ppm, uint32_t limit_ppm);

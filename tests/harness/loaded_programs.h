/* What the kernel has counted for the BPF programs of the test's daemon. */
#pragma once

#include "tests/harness/live.h"

struct program_counts {
	uint64_t runs; /* only while the kernel keeps statistics */
	uint64_t skips;
};

/* Summed over those of the daemon's one worker whose names begin with `prefix`. */
struct program_counts worker_program_counts(const struct process *daemon, const char *prefix);

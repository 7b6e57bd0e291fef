/* Decides when to look at the layout of each process's memory: once as the capture begins, and after that only if its
 * memory has changed, within an allowance of CPU time. It makes no system call. */
#pragma once

#include <sys/types.h>

#include "lib/base/base.h"

/* Of one process. All zeros is one that has just been seen. */
struct look_state {
	bool is_seen;
	bool is_worth_another; /* its first look was too brief for all that it has */
	uint32_t looks;
	uint64_t look_ns;
	uint64_t look_bytes; /* its memory at the last look, or when it was first seen */
	uint64_t bytes;
};

/* All zeros is the beginning of a capture. */
struct look_allowance {
	int64_t left_ns;
	uint64_t round_ns, rounds;
	uint32_t limit_ppm;
	bool is_last;
};

/* `limit_ppm` is the capture's overhead limit, or 0 for none. */
void looks_begin_round(struct look_allowance *allowance, uint64_t now_ns, uint32_t limit_ppm, bool is_last);
void looks_see(struct look_state *state, uint64_t bytes);
/* Within a round, a process with more of this goes first. */
uint64_t looks_urgency(const struct look_state *state);
/* The CPU time that a look may take now, or 0 for none. */
uint64_t looks_limit_ns(const struct look_allowance *allowance, const struct look_state *state);
void looks_charge(struct look_allowance *allowance, struct look_state *state, uint64_t limit_ns, uint64_t took_ns);

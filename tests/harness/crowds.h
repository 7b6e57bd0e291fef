/* Made-up captures with very many locks or stacks, whose totals are known. Each is a pure function of its arguments. */
#pragma once

#include "tests/harness/synthetic.h"

enum crowd_kind {
	CROWD_OF_LOCKS,       /* each is waited for once */
	CROWD_OF_HELD_LOCKS,  /* the same with the pthread zone, so each is held twice too */
	CROWD_OF_WAITERS,     /* stacks, each of which waits once for one lock */
	CROWD_OF_ALLOCATIONS, /* stacks, each of which allocates a block; every second block is freed */
	CROWD_OF_SAMPLES,     /* stacks, each of which has one CPU sample */
};

struct crowd {
	enum crowd_kind kind;
	uint32_t size;
	/* One member comes back all through the second half, and has the most in the end, though never at one time. */
	uint32_t leader;
	uint32_t seed; /* varies the amounts */

	/* What crowd_write made: nanoseconds of waiting or running, or bytes. */
	uint64_t total, leader_total;
};

#define CROWD_FIRST_LOCK UINT64_C(0x7f0000000000)
#define CROWD_LOCK_BYTES 40
/* The innermost function of the leader's stack, in a crowd of stacks. */
#define CROWD_LEADER_FUNCTION "leader"

/* Returns the capture, which is complete. */
struct synthetic *crowd_write(struct crowd *crowd);

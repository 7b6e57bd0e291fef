/* Seeded numbers for property tests: the same on every run, so a failure repeats. */
#pragma once

#include "lib/base/map.h"

static inline uint64_t random_next(uint64_t *seed)
{
	return hash_mix(hash_mix(0, ++*seed), 0);
}

static inline uint64_t random_below(uint64_t *seed, uint64_t limit)
{
	return random_next(seed) % limit;
}

/* Of any length in bits, 0 among them, with equal chance. */
static inline uint64_t random_wide(uint64_t *seed)
{
	uint64_t bits = random_below(seed, 65);

	return bits ? random_next(seed) >> (64 - bits) : 0;
}

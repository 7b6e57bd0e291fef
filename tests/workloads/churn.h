/* What the churn workload and the tests that check it agree on. */
#pragma once

#include <stdint.h>

#define CHURN_MAX_THREADS 16

static inline uint64_t churn_size(uint64_t round)
{
	return 1 + round * 37 % 3000;
}

static inline uint64_t churn_digest(uint64_t digest, uint64_t address)
{
	return (digest ^ address) * UINT64_C(0x100000001b3) + 1;
}

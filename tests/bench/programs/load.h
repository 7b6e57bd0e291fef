/* What programs/load.c keeps up to date in a file, which the benchmark maps too. It can so read the totals at any
 * moment without interrupting the load. */
#pragma once

#include <stdint.h>

#define LOAD_VALUE "0123456789abcdef0123456789abcdef"
#define LOAD_KEYS 16000
#define LATENCY_STEP_NS 10000
#define LATENCY_STEPS 10000

struct load_totals {
	volatile uint64_t requests;
	uint32_t latencies[LATENCY_STEPS]; /* a histogram; its last step has all that took longer */
};

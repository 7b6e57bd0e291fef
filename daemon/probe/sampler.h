/* The clock of the profile zone: a perf event on each CPU, which runs a BPF program and stores nothing itself. A clock
 * per thread would never sample a thread that lives for less than a period. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/vec.h"

/* All zeros is a stopped one. */
struct sampler {
	VEC(int) events;
};

/* Does nothing if it runs already. */
int sampler_start(struct sampler *sampler, int program_fd, unsigned cpu_count, uint32_t frequency_hz,
		  struct error *error);
void sampler_stop(struct sampler *sampler);

/* A clock that interrupts only the calling thread and runs no program, until the descriptor is closed. */
int sampler_open_own(uint32_t frequency_hz);

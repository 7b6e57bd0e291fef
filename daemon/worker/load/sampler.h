/* The clock of the profile zone: a perf event on each CPU, which runs a BPF program and stores nothing itself. A clock
 * per thread would never sample a thread that lives for less than a period. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/vec.h"

struct sampler {
	uint32_t frequency_hz;
	unsigned cpu_count;
	int program_fd;  /* not owned */
	VEC(int) clocks; /* by CPU, negative for one that is offline; none while it is stopped */
};

/* Does nothing if it runs already. -EINVAL means that the frequency is too high. */
int sampler_start(struct sampler *sampler, int program_fd, struct error *error);
/* Gives a CPU that has gone offline or come online a new clock. Returns -ENODEV if it is offline. */
int sampler_renew(struct sampler *sampler, unsigned cpu);
void sampler_stop(struct sampler *sampler);

/* A clock with no program. Returns its descriptor or a negative errno. */
int sampler_open_clock(int cpu, uint32_t frequency_hz);

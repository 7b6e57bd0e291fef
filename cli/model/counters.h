/* The kernel's own totals for a process, a thread or a cgroup, as the model keeps them: the first and the last reading
 * of the window. They are exact, whatever was sampled or lost in other zones. proto/events.def describes the fields.
 *
 * `first` is the latest reading before the window if there is one, and all zeros for what was born during the capture.
 * So COUNTER_RISE(&process->counters.usage, user) is the time in user mode between first_ns and last_ns. */
#pragma once

#include "lib/base/base.h"
#include "proto/event_args.h"

#define READINGS_OF(type)                                              \
	struct {                                                       \
		bool known; /* false until there has been a reading */ \
		bool from_birth;                                       \
		uint64_t first_ns, last_ns;                            \
		struct args_of_##type first, last;                     \
	}

/* By how much a total has risen, and over what time. */
#define COUNTER_RISE(readings, field) ((readings)->last.field - MIN((readings)->first.field, (readings)->last.field))
#define COUNTER_SPAN_NS(readings) ((readings)->last_ns - (readings)->first_ns)

/* A cgroup as one controller sees it: it has readings of `cpu` or of `memory`. It keeps its address until model_free.
 */
struct cgroup {
	const char *path;           /* raw text, from the root of its hierarchy */
	const struct cgroup *above; /* the next one with a limit that contains it, or NULL */
	READINGS_OF(CGROUP_CPU) cpu;
	READINGS_OF(CGROUP_MEMORY) memory;
};

struct process_counters {
	READINGS_OF(PROCESS_COUNTERS) usage;
	READINGS_OF(PROCESS_RESOURCES) resources; /* levels, not totals: `first` is always a real reading */
	const struct cgroup *cpu_cgroup;          /* the nearest with a quota, or NULL */
	const struct cgroup *memory_cgroup;       /* the nearest with a limit, or else its own, or NULL */
};

/* A thread that has not run has no new reading, so its totals hold beyond last_ns. */
struct thread_counters {
	READINGS_OF(THREAD_COUNTERS) usage;
};

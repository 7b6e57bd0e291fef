#include "daemon/worker/budget/cpu_time.h"

#include <time.h>

void cpu_time_update(struct cpu_time *time, const pid_list *pids)
{
	struct map latest = MAP_OF(uint64_t);
	struct timespec used;
	clockid_t clock;

	VEC_FOREACH(pid, pids) {
		if (clock_getcpuclockid(*pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
			continue;
		uint64_t used_ns = used.tv_sec * NS_PER_SEC + used.tv_nsec;
		const uint64_t *before_ns = map_get(&time->used_ns, *pid);

		if (before_ns && used_ns > *before_ns)
			time->total_ns += used_ns - *before_ns;
		*(uint64_t *)map_put(&latest, *pid, NULL) = used_ns;
	}
	map_free(&time->used_ns);
	time->used_ns = latest;
}

void cpu_time_free(struct cpu_time *time)
{
	map_free(&time->used_ns);
}

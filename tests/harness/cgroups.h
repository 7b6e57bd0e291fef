/* Control groups of a test's own, on cgroup v1 or v2. Each is removed when the test ends. */
#pragma once

#include "tests/harness/live.h"

struct cgroup {
	const char *name, *path;
	bool is_v2;
};

/* With that controller: "cpu", "memory", or "cpuacct" to count CPU time only. Skips where the machine lacks it. */
const struct cgroup *cgroup_new(const char *controller);
/* Goes before a command, which then runs in the group under the same process id. */
const char *const *cgroup_wrapper(const struct cgroup *group);
/* Moves a process, but not the children that it has already. */
void cgroup_add(const struct cgroup *group, pid_t pid);
void cgroup_limit_cpu(const struct cgroup *group, unsigned quota_us, unsigned period_us);
void cgroup_limit_memory(const struct cgroup *group, uint64_t bytes);
/* So that the memory limit ends in the OOM killer on a machine with swap too. */
void cgroup_forbid_swap(const struct cgroup *group);
/* Of every process that has been in it. A thread that is running is counted up to the scheduler's last tick. */
uint64_t cgroup_cpu_time_ns(const struct cgroup *group);

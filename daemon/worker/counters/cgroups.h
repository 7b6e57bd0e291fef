/* The CPU quotas and memory limits that apply to a process, from the files of cgroup v1 or v2. A limit on a cgroup
 * holds for all below it, so each level up to the root is read. */
#pragma once

#include "daemon/worker/stream/record_list.h"
#include "lib/base/map.h"

enum controller {
	CONTROLLER_CPU,
	CONTROLLER_MEMORY,
	CONTROLLER_COUNT,
};

/* Where a controller's hierarchy is mounted. */
struct hierarchy {
	char *mount_point; /* NULL if it is not */
	char *root;        /* the cgroup that is seen there, without a slash at its end */
	bool is_v1;
};

struct cgroups {
	struct hierarchy hierarchies[CONTROLLER_COUNT];
	struct map read; /* what this round has found at each level, by a hash of controller and path */
};

/* `mountinfo` is the text of /proc/self/mountinfo. */
void cgroups_init(struct cgroups *cgroups, const char *mountinfo);
void cgroups_free(struct cgroups *cgroups);

/* Within a round, each cgroup is read once. */
void cgroups_next_round(struct cgroups *cgroups);
/* `membership` is the text of /proc/PID/cgroup. Appends a CGROUP_CPU or CGROUP_MEMORY record, with no time, for each of
 * the process's cgroups that this round lacks, outermost first. Returns the id of the innermost, or 0. */
uint64_t cgroups_read(struct cgroups *cgroups, enum controller controller, const char *membership,
		      record_list *records);

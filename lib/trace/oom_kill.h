/* A process that the OOM killer ended, in the words that the worker and the reports share. */
#pragma once

#include "lib/trace/entry.h"

struct oom_kill {
	uint64_t time_ns;
	uint64_t limit_bytes; /* of the cgroup that was full; 0 if none was */
	uint32_t pid;
	char name[16];
};

struct oom_kill_text {
	char text[128];
};

/* Of an OOM_KILL entry. */
struct oom_kill oom_kill_of(const struct entry *entry);
/* "the OOM killer ended shop/12 at its cgroup's memory limit of 67 MB"; raw text. */
struct oom_kill_text oom_kill_text(const struct oom_kill *kill);

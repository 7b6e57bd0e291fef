/* What the kernel's stat file says of a process or a thread. */
#pragma once

#include <sys/types.h>

#include "lib/base/base.h"

#define COMM_SIZE 16

struct process_facts {
	char comm[COMM_SIZE];
	bool dead, exiting, kernel_thread;
	uint64_t start_ticks;
	int parent_in_proc; /* as /proc numbers it */
};

/* Both return -ESRCH, and leave `facts` alone, if there is no such file. */
int process_facts(pid_t pid, struct process_facts *facts);
int process_facts_at(int dir_fd, const char *stat_path, struct process_facts *facts);

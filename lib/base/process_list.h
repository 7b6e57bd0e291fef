/* The live processes that /proc shows, with the ids of our PID namespace. */
#pragma once

#include "lib/base/process_facts.h"
#include "lib/base/vec.h"

struct listed_process {
	pid_t pid;
	pid_t parent; /* 0 or negative if it has none that we can see */
	struct process_facts facts;
};

typedef VEC(struct listed_process) process_list;

/* Oldest first. The caller frees it with process_list_free. */
process_list process_list_read(void);
void process_list_free(process_list *list);

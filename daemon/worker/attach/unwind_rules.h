/* Hands the BPF stack walker its unwind rules, and each process's map of which rules hold where. */
#pragma once

#include "daemon/worker/load/kernel.h"
#include "daemon/worker/symbols/mapped_files.h"
#include "lib/base/map.h"

struct rules {
	int rules_fd, spaces_fd;
	struct map pages_by_file;
};

typedef VEC(struct code_range) range_list;

struct rules rules_new(const struct kernel *kernel);
void rules_free(struct rules *rules);

/* Adds a mapping to a process's ranges, and loads the file's rules if they are new. Without them, stacks end there. */
int rules_add_range(struct rules *rules, const struct mapped_file *file, const struct mapping *mapping,
		    range_list *ranges);
/* Unloads the rules of a file that nobody maps. */
void rules_drop_file(struct rules *rules, const struct mapped_file *file);
/* Replaces the process's ranges, which are in the order of their addresses. With none, the walker forgets it.
 * `runtime` may be NULL. */
int rules_set_space(struct rules *rules, pid_t pid, const range_list *ranges, const struct runtime_layout *runtime);

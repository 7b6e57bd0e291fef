/* One look at where a process's anonymous memory is: in glibc's arenas, in stacks or in other mappings. */
#pragma once

#include <sys/types.h>

#include "lib/base/base.h"
#include "proto/event_args.h"

/* Sets `anonymous`, `file`, `shared` and `swapped`. Returns false if the process has ended. */
bool layout_totals(pid_t pid, struct args_of_PROCESS_RESOURCES *resources);
/* Takes at most about `limit_ns` of CPU time, and returns -ETIME if that is too little. If only the free chunks are too
 * many, it succeeds without LAYOUT_ALL_FREE. */
int layout_look(pid_t pid, uint64_t limit_ns, struct args_of_MEMORY_LAYOUT *layout);

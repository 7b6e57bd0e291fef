/* Code that a process has changed in its memory, as hooking libraries and live patches do. The kernel would write a
 * breakpoint into the middle of the patch, and then run the file's instruction in its place. */
#pragma once

#include "daemon/worker/attach/plan.h"
#include "daemon/worker/proc.h"

/* Whether an instruction that the plan would probe is not as the file has it. `dir_fd` is from proc_open. False if the
 * process's memory cannot be read. */
bool patches_meet_plan(int dir_fd, const mapping_list *mappings, const struct mapping *mapping,
		       const struct mapped_file *file, const struct plan *plan);
/* Likewise, where it is known that the file's code lies at its offsets plus `bias`. */
bool patches_meet_plan_at(pid_t pid, uint64_t bias, const struct mapped_file *file, const struct plan *plan);

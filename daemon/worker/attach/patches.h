/* Code that a process has changed in its memory, as hooking libraries and live patches do. The kernel would write a
 * breakpoint into the middle of the patch, and then run the file's instruction in its place. */
#pragma once

#include "daemon/worker/attach/plan.h"
#include "daemon/worker/proc.h"

/* Whether an instruction that the plan would probe is not as the file has it. `dir_fd` is from proc_open. False if the
 * process's memory cannot be read. */
bool patches_meet_plan(int dir_fd, const mapping_list *mappings, const struct mapping *mapping,
		       const struct mapped_file *file, const struct plan *plan);
/* Likewise, where the file's own mappings are known. */
bool patches_meet_plan_in(pid_t pid, const mapping_list *parts, const struct mapped_file *file,
			  const struct plan *plan);
/* Takes the probes on such instructions out of a plan for one mapping. Returns whether there were any. */
bool patches_drop_from_plan(pid_t pid, const struct mapping *mapping, const struct mapped_file *file,
			    struct plan *plan);

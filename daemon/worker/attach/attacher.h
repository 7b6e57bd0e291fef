/* Brings one process's uprobes and unwind rules in line with what it has mapped. The prober serialises the calls. */
#pragma once

#include <stdatomic.h>

#include "daemon/worker/attach/choices.h"
#include "daemon/worker/attach/policy.h"
#include "daemon/worker/attach/prober.h"
#include "daemon/worker/attach/rewrites.h"
#include "daemon/worker/attach/unwind_rules.h"

struct runtime;

struct attacher {
	struct prober_config config;
	struct rules rules;
	struct map plans;
	struct rewrites *rewrites;      /* the prober's */
	struct probed_process everyone; /* owns the links of a whole-system capture */
	bool begun, has_warned_of_search;
	atomic_uint leaderless; /* the processes that have `is_leaderless` */
	struct choices_found found;
	uint32_t checked_zones; /* their choices have been compared with what was found */
};

void attacher_init(struct attacher *attacher, const struct prober_config *config);
void attacher_free(struct attacher *attacher);
/* Those that are attached. */
uint32_t attacher_zones(const struct attacher *attacher);
/* It holds until the next call. */
const struct plan *attacher_plan(struct attacher *attacher, const struct mapped_file *file, enum zone zone,
				 bool return_probes);
void attacher_drop_plans(struct attacher *attacher, const struct mapped_file *file);

/* -ESRCH if the process has ended. */
int attacher_sync(struct attacher *attacher, struct probed_process *process, struct sync_reason reason);
/* Records a gap if a file that the process had mapped, and has no longer, would have needed probes. */
void attacher_check_missed(struct attacher *attacher, struct probed_process *process, const struct mapped_file *file,
			   uint64_t since_ns);
/* Puts probes on `ret` instructions in place of the process's return probes. No call is missed meanwhile. */
void attacher_replace_returns(struct attacher *attacher, struct probed_process *process);
/* Takes the process's breakpoints out of the children that have inherited them and are not followed. */
void attacher_sweep(struct attacher *attacher, struct probed_process *process);
/* Drops the probes in files that are no longer as they were planned. Returns whether there were any. */
bool attacher_drop_changed(struct attacher *attacher, struct probed_process *process);
/* `why` is for the debug log. */
void attacher_detach(struct probed_process *process, uint32_t zones, const char *why);
void attacher_detach_at(struct probed_process *process, size_t index, const char *why);
/* Only notes the thread that its probes are attached through. */
void attacher_set_anchor(struct attacher *attacher, struct probed_process *process, pid_t anchor);
/* For a process that has ended, before attacher_forget. */
void attacher_retire(struct probed_process *process);
/* Drops all that a process had, once it has ended. */
void attacher_forget(struct attacher *attacher, struct probed_process *process, const char *why);

/* attacher_unused.c */

/* Closes the files that nobody maps, and drops their probes, plans and unwind rules. */
void attacher_drop_unused(struct attacher *attacher, struct policy *policy);

/* attacher_bursts.c */

/* Adds the process's links to the request's. Returns false if some are missing, so that the burst must not be used. */
bool attacher_add_burst(struct attacher *attacher, struct probed_process *process, struct burst_request *request);

/* attacher_runtimes.c */

/* Brings process->runtime up to date with the one that its mappings hold, and warns if that cannot be read. */
void attacher_read_runtime(struct attacher *attacher, struct probed_process *process, struct runtime *runtime);

/* attacher_failures.c */

/* Warns in the capture, and tells its state. */
void attacher_fail(struct attacher *attacher, enum zone zone, const struct error *why);
/* `result` is from attaching. The end of the process is no failure. */
void attacher_check_attached(struct attacher *attacher, pid_t pid, const struct attachment *attachment, int result);
void attacher_fail_patched(struct attacher *attacher, pid_t pid, const struct mapped_file *file, enum zone zone);
/* Fails the zones of library calls that no file `provided`, if the program can never get them from a library. */
void attacher_check_provided(struct attacher *attacher, const struct mapped_file *program, uint32_t provided);
/* For a process whose mappings could not be read. */
void attacher_check_refusal(struct attacher *attacher, pid_t pid);
void attacher_warn_of_unopened(struct attacher *attacher, const struct mapped_file *file);

/* attacher_choices.c */

void attacher_plan_chosen(struct attacher *attacher, struct plan *plan, const struct mapped_file *file, enum zone zone);
/* Takes what that has told the kernel of the file's sites out again. */
void attacher_drop_sites(struct attacher *attacher, const struct mapped_file *file, enum zone zone);
/* Returns whether it has added a watchpoint. */
bool attacher_watch(struct attacher *attacher, struct probed_process *process, int dir_fd,
		    const mapping_list *mappings);
/* Warns of what has found nothing in these zones so far. Fails if that is a glob or a watch, or if one was refused. */
int attacher_check_choices(struct attacher *attacher, uint32_t zones, struct error *error);

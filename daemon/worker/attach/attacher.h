/* Brings one process's uprobes and unwind rules in line with what it has mapped. The prober serialises the calls. */
#pragma once

#include "daemon/worker/attach/choices.h"
#include "daemon/worker/attach/links.h"
#include "daemon/worker/attach/prober.h"
#include "daemon/worker/attach/rewrites.h"
#include "daemon/worker/attach/unwind_rules.h"
#include "daemon/worker/attach/watches.h"

/* The links of one zone in one file. They stay through exec, which mostly maps the same libc again. */
struct attachment {
	const struct mapped_file *file;
	enum zone zone;
	bool multi;
	link_list links;
	link_list returns, entries; /* return probes, and the entry probes at their sites */
	link_list keepers;          /* see keep_sites */
};

struct probed_process {
	pid_t pid;
	pid_t anchor;         /* the thread that perf events hang on: they go silent when it ends */
	pid_t former_anchor;  /* if probes were moved before its exit was heard of, and so before their gap was known */
	uint32_t moved_zones; /* those probes' */
	bool seen;            /* its mappings have been read since its birth or its last exec */
	VEC(struct attachment) attachments;
	struct watches watches;
	uint64_t cpu_ns;      /* when it was last asked; 0 if never */
	bool lost_a_file;     /* at the latest change of one */
	bool has_stray_child; /* since the last chores */
	bool has_missed_name; /* likewise */
	uint64_t put_off_ns;  /* since when a look at it has been due; 0 if none is */
};

struct attacher {
	struct prober_config config;
	struct rules rules;
	struct map plans;
	struct rewrites *rewrites;      /* the prober's */
	struct probed_process everyone; /* owns the links of a whole-system capture */
	uint32_t zones;
	bool begun;
	_Atomic uint32_t working_zones; /* probed in some process */
	_Atomic uint32_t failed_zones;  /* not probed in some process; its failure below never changes again */
	struct error failures[ZONE_COUNT];
	struct choices_found found;
	uint32_t asked_zones, checked_zones; /* on at some time; held against what was found */
};

struct sync_reason {
	uint64_t since_ns;      /* calls may have been missed from then; 0 if none can have been */
	bool all_images;        /* the capture has not been told of the process's images */
	bool may_have_unmapped; /* nor perhaps of their going */
};

void attacher_init(struct attacher *attacher, const struct prober_config *config);
void attacher_free(struct attacher *attacher);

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
void attacher_detach(struct probed_process *process, uint32_t zones);
/* Drops all that a process had, once it has ended. */
void attacher_forget(struct attacher *attacher, struct probed_process *process);
/* Warns in the capture. */
void attacher_fail(struct attacher *attacher, enum zone zone, const struct error *why);

/* attacher_choices.c */

void attacher_plan_chosen(struct attacher *attacher, struct plan *plan, const struct mapped_file *file, enum zone zone);
/* Returns whether it has added a watchpoint. */
bool attacher_watch(struct attacher *attacher, struct probed_process *process, int dir_fd,
		    const mapping_list *mappings);
/* Warns of what has found nothing in these zones so far. Fails if that is a glob or a watch, or if one was refused. */
int attacher_check_choices(struct attacher *attacher, uint32_t zones, struct error *error);

/* The attach state machine: notices from the kernel go in, and decisions come out. It makes no system call and reads no
 * clock. The prober carries the decisions out, and the attacher notes the results in each probed_process.
 *
 * Notices come in batches, so that a process that forks, execs and maps ten libraries is looked at once. For a batch,
 * call policy_notice for each notice, then policy_serve for each of `needs`, then policy_finish for each, and clear
 * `needs`. Carry each decision out before asking for the next. Times named `now_ns` are those of one monotonic clock.
 */
#pragma once

#include "daemon/worker/attach/attachment.h"
#include "daemon/worker/attach/watches.h"
#include "lib/base/map.h"

/* What a process may ask for thousands of times a second is deferred for this long, and done once. */
#define POLICY_DEFER_NS (100 * NS_PER_MS)
/* All threads are looked at no more often than this. */
#define POLICY_LOOK_PERIOD_NS NS_PER_SEC
/* Each attach holds up every fork on the machine. So once processes have been ending more often than every
 * STORM_END_NS, and are STORM_ENDS ahead of that pace, a new one must last for POLICY_DEFER_NS to be probed. */
#define STORM_END_NS (20 * NS_PER_MS)
#define STORM_ENDS 20UL
#define START_UP_SECONDS 2

enum runtime_progress {
	RUNTIME_TO_READ,  /* at the next look at the process */
	RUNTIME_STARTING, /* it has not set itself up yet, so another look must be arranged */
	RUNTIME_SETTLED,  /* read or found unreadable, until the next exec */
};

/* The language runtime of a process, as far as the stack walker needs it. */
struct probed_runtime {
	struct runtime_layout *layout; /* NULL if there is none, or it cannot be read */
	enum runtime_kind kind;        /* whose walker it needs, now or once it has started */
	enum runtime_progress progress;
	uint32_t file_id; /* of the file that holds it */
	uint64_t give_up_ns;
};

struct probed_process {
	pid_t pid;
	pid_t anchor;         /* the thread that perf events are attached through: they go silent when it ends */
	pid_t former_anchor;  /* if probes were moved before its exit was heard of, and so before their gap was known */
	uint32_t moved_zones; /* those probes' */
	pid_t peer_of;        /* if it is a peer, which gets no probes: the process that waits for it */
	bool is_leaderless;   /* it gets probes, and has outlived its first thread */
	bool is_held_child;   /* the launcher held it at its birth, as it will hold its children */
	bool seen;            /* its mappings have been read since its birth or its last exec */
	VEC(struct attachment) attachments;
	mapped_file_list files; /* the ELF files that it had mapped at the latest look; it does not hold them */
	struct watches watches;
	struct probed_runtime runtime;
	uint64_t own_code_due_ns; /* when its start-up is taken to be over, unless the launcher guards it */
	bool has_own_code_due;    /* the latest look has left its program's probes for later */
	bool lost_a_file;         /* at the latest change of one */
	unsigned deferred_steps;  /* enum attach_step */
	uint64_t deferred_ns;     /* since when its STEP_SYNC has been due */
};

struct sync_reason {
	uint64_t since_ns;      /* calls may have been missed from then; 0 if none can have been */
	bool all_images;        /* the capture has not been told of the process's images */
	bool may_have_unmapped; /* nor perhaps of their going */
	bool is_held;           /* by the launcher */
};

/* In the order in which they are carried out. */
enum attach_step {
	STEP_CHECK_SIGNAL_STACKS = 1 << 0, /* give up return probes if they could kill a process */
	STEP_CHECK_LEADER = 1 << 1,        /* drop all links if exec has given the process a new first thread */
	STEP_SWEEP = 1 << 2,               /* take breakpoints out of children that are not followed */
	STEP_READ_NAMES = 1 << 3,
	STEP_ADOPT = 1 << 4, /* bring all its threads into scope */
	STEP_SYNC = 1 << 5,  /* probe what it has mapped */
	STEP_SNAPSHOT = 1 << 6,
	STEP_FORGET = 1 << 7,
};

struct decision {
	pid_t pid;
	unsigned steps; /* enum attach_step */
	struct sync_reason reason;
	const char *why; /* for the debug log; NULL if there is nothing to say */
};

/* What a batch of notices asks for one process. */
struct need {
	struct sync_reason reason;
	bool adopt, ended;
	const char *why;
};

struct policy {
	bool whole_system;
	struct map processes; /* struct probed_process, by pid */
	struct map needs;     /* struct need, by pid */
	uint64_t calm_ns;     /* each end of a process puts it STORM_END_NS later */
	uint64_t due_ns;      /* when the deferred steps are; 0 if there are none */
	bool look_again;
	uint64_t looked_ns;
	uint32_t ever_attached; /* zones */
};

struct policy policy_new(bool whole_system);
void policy_free(struct policy *policy);
/* Adds the process if it is new. */
struct probed_process *policy_process(struct policy *policy, pid_t pid);

/* Whether a lifecycle record is a notice. What the launcher holds a process for is not. */
bool policy_heeds(const struct record *record);
/* Returns what cannot wait for the end of the batch. */
struct decision policy_notice(struct policy *policy, const struct record *notice, uint64_t now_ns);
/* `zones` are those that are attached. */
struct decision policy_serve(struct policy *policy, const struct need *need, uint32_t zones, uint64_t now_ns);
struct decision policy_finish(struct policy *policy, const struct need *need);

/* Once `due_ns` has come, call the first for each process and then the second, which sets `due_ns` anew and says
 * whether to record what every thread is doing. */
struct decision policy_take_deferred(struct probed_process *process, bool reports_images);
bool policy_end_deferred(struct policy *policy, uint64_t now_ns);

struct zone_change {
	uint32_t added, removed;
	bool waits; /* for links to close first: probes that are on their way out would fire beside the new ones */
};

struct zone_change policy_change_zones(struct policy *policy, uint32_t before, uint32_t after);

enum file_verdict {
	FILE_TO_PROBE,
	FILE_HAS_NO_SITES,
	FILE_IS_PROBED,
	FILE_WAS_REFUSED,
};

enum file_verdict policy_judge_file(const struct probed_process *process, const struct mapped_file *file,
				    enum zone zone, size_t probe_count);
/* Notes how attaching went: `result` is 0 or a negative errno. A refusal is kept, so that it is not tried again for
 * each library that the process loads. -ESRCH is not: only the thread that was attached through may have gone. */
void policy_note_attachment(struct probed_process *process, struct attachment attachment, int result);

/* What the parts of the model share: the state of live threads and processes, and each part's entry points. */
#pragma once

#include "cli/model/block_table.h"
#include "lib/base/id_map.h"
#include "proto/events.h"

/* Past these, what a thread has open is given up, so that bad input cannot take all memory. */
#define MAX_OPEN_FUNCTIONS 65536
#define MAX_OPEN_HOLDS 4096
#define MAX_OPEN_USER_SPANS 256
#define USER_SPAN_NAME_BYTES 1024

struct process_record {
	struct process process;
	uint64_t start_time;
	uint64_t losses;       /* the model's count when this was first seen */
	struct id_map objects; /* address to index plus one */
	struct block_table blocks;
	struct map images;         /* low address to struct mapped_image */
	struct map locks_by_chunk; /* of those that have been taken, to the first struct object_record of a list */
	uint32_t free_epoch;       /* frees that are remembered under another epoch are forgotten */
	uint32_t live_threads;
};

struct mapped_image {
	uint64_t low, end;
	char *name;
	uint32_t id;
};

struct object_record {
	struct object object;
	struct task *owner; /* has it among its holds, not shared */
	struct object_record *next_in_chunk;
};

struct resource_record {
	struct resource resource;
	struct object_record *futex; /* of a RESOURCE_SHARED_FUTEX */
};

/* What stays of a thread when it has ended. */
struct thread_record {
	struct thread thread;
	struct process_record *process;
	struct task *task; /* NULL once it has ended */
	uint64_t start_time;
	uint64_t losses;
};

struct open_function {
	uint64_t frame, begin_ns, child_ns;
	uint32_t weight; /* 0 outside a burst */
	uint32_t location, stack, cpu;
};

/* A live thread and all that it has in progress. */
struct task {
	struct thread_record *record;
	size_t live_index;
	uint64_t last_ns;

	struct interval interval;
	bool guessed;           /* no switch has confirmed the interval's activity */
	bool newborn;           /* it has not been woken yet */
	struct wake early_wake; /* came while it was still on its CPU */
	/* While waits are sampled, the one in progress has a weight of 1 if it lasts until then. */
	uint64_t long_at_ns;
	struct interval unweighed; /* if it has a thread, the blocked part of that wait, which was over before then */

	bool in_syscall;
	struct call syscall;
	struct entry syscall_entry;
	VEC(uint8_t) syscall_strings;
	/* For bursts of syscalls. */
	uint64_t last_syscall_ns;       /* its latest entry or exit */
	uint64_t burst_wait_ns;         /* of the syscall_waits of weight 1 since then, the part within the burst */
	uint64_t charged_ns;            /* a call from outside a burst has its waits up to here */
	struct syscall_wait last_block; /* it has no interval */

	bool waiting;
	struct lock_wait wait;
	struct lock_wait early_release; /* a wake-up that came before its wait, if `woken` */

	VEC(struct entry) calls;
	VEC(struct open_function) functions;
	uint64_t outermost_ns; /* spent in the functions that have ended at depth 0 in this burst */
	VEC(struct user_span) user_spans;
	VEC(struct hold) holds;
	VEC(uint32_t) hold_depths;

	struct block resized; /* taken out by a realloc in progress, if it has an address */
};

struct subscription {
	const struct observer *observer;
	void *context;
};

enum want {
	WANT_SYSCALLS = 1 << 0,
	WANT_CALLS = 1 << 1,
	WANT_FUNCTIONS = 1 << 2,
	WANT_HOLDS = 1 << 3,
	WANT_HEAP = 1 << 4,
	WANT_WAITS = 1 << 5,
	WANT_USER_SPANS = 1 << 6,
};

struct model {
	uint64_t from_ns, to_ns;
	uint64_t now_ns; /* the latest time so far */
	uint64_t at_ns;  /* of the entry in hand, which is earlier if that is late */
	bool finished;
	VEC(struct subscription) subscriptions;
	uint32_t wants, entry_zones;

	const struct coverage *coverage;
	struct burst bursts[ZONE_COUNT]; /* each zone's latest */
	uint32_t open_bursts;            /* ZONE_BIT of each that is not over */
	uint64_t syscalls_whole_ns;      /* when the syscall zone last stopped being sampled */
	uint64_t losses;                 /* holes so far that may hide the start or end of a thread */

	struct map threads_by_tid, processes_by_pid; /* to record pointers; ended ones stay until their id is reused */
	struct thread_record *recent;
	VEC(struct task *) live;
	VEC(struct thread_record *) threads;
	VEC(struct process_record *) processes;
	VEC(struct object_record *) object_pages; /* arrays of one size */
	size_t object_count;
	struct map cgroups; /* id to struct cgroup pointer */
	VEC(struct resource_record *) resources;
	struct map resources_by_id; /* to record pointers */
	struct map requests;        /* to the struct reply_wait of each that is pending */
	model_namer *namer;
	void *namer_context;

	struct recent_free *recent_frees;
	uint32_t free_epochs;
};

#define NOTIFY(model, callback, ...)                                                         \
	do {                                                                                 \
		for (size_t at_ = 0; at_ < (model)->subscriptions.count; at_++) {            \
			const struct subscription *to_ = &(model)->subscriptions.items[at_]; \
			if (to_->observer->callback)                                         \
				to_->observer->callback(to_->context, ##__VA_ARGS__);        \
		}                                                                            \
	} while (0)

#define SPAN_CUT_BY_LOSS (SPAN_UNFINISHED | SPAN_BROKEN)
#define ALL_ZONES UINT32_MAX

static inline bool model_in_window(const struct model *model)
{
	return model->at_ns >= model->from_ns;
}

/* Where events may be missing, nothing that begins is paired. */
static inline bool model_is_sound(const struct model *model, enum zone zone)
{
	return coverage_is_reliable(model->coverage, zone, model->at_ns);
}

/* From the argument of SWITCH_IN or LOCK_WAIT_END. */
static inline uint32_t wait_weight(uint64_t argument)
{
	return MIN(MAX(argument, 1), UINT32_MAX);
}

/* Whether what begins with this entry can be paired with its end. If not, `flags` says how to end it at once. */
static inline bool model_can_pair(const struct model *model, const struct entry *entry, uint32_t *flags)
{
	enum zone zone = event_table[entry->type].zone;
	bool is_sampled = coverage_state(model->coverage, zone) == ZONE_SAMPLED;

	*flags = is_sampled || (entry->flags & ENTRY_IN_BURST) ? SPAN_SAMPLED : SPAN_CUT_BY_LOSS;
	if (entry->flags & ENTRY_IN_BURST)
		return (model->open_bursts & ZONE_BIT(zone)) &&
		       !coverage_is_losing(model->coverage, zone, model->at_ns);
	return model_is_sound(model, zone);
}

/* Ends the span now and cuts it to the window. Returns whether any of it is left. */
static inline bool span_close(const struct model *model, struct span *span, uint32_t flags)
{
	span->end_ns = MAX(model->at_ns, span->begin_ns);
	span->flags |= flags;
	if (span->end_ns < model->from_ns)
		return false;
	if (span->begin_ns < model->from_ns) {
		span->begin_ns = model->from_ns;
		span->flags |= SPAN_CLIPPED;
	}
	return true;
}

/* model.c */
/* Ends what the task has open in these zones. */
void task_close(struct model *model, struct task *task, uint32_t zones, uint32_t flags);

/* lifecycle.c */
struct process_record *processes_find(const struct model *model, uint32_t pid);
struct thread_record *threads_find(const struct model *model, uint32_t tid);
/* The entry's thread, made up if it was never announced. NULL if it has exited. */
struct task *threads_task(struct model *model, const struct entry *entry);
/* Takes an entry of the process zone, and returns the thread that it is about, if any. */
const struct thread *threads_add(struct model *model, const struct entry *entry);
void threads_finish(struct model *model, uint32_t flags);
void threads_free(struct model *model);

/* objects.c */
struct object_record *objects_get(struct model *model, struct process_record *process, uint64_t address);
void objects_add(struct model *model, struct process_record *process, const struct entry *entry);
/* Takes a SHARED_FUTEX of the task's. */
void objects_share(struct model *model, struct task *task, const struct entry *entry);
/* NULL if nothing has been seen at the address. */
struct object_record *objects_find(const struct model *model, const struct process_record *process, uint64_t address);
void objects_inherit(struct process_record *child, const struct process_record *parent);
void objects_free(struct model *model);
void objects_forget(struct process_record *process);

/* resources.c */
/* Takes a RESOURCE or an OTHER_END. */
void resources_add(struct model *model, const struct entry *entry);
/* NULL if its definition was lost. */
struct resource_record *resources_find(const struct model *model, uint64_t id);
/* Takes a WAIT_FOR. */
void resources_explain(struct model *model, struct task *task, const struct entry *entry);
void resources_free(struct model *model);

/* replies.c */
void replies_add(struct model *model, struct task *task, const struct entry *entry);
void replies_finish(struct model *model, uint32_t flags);

/* sched.c */
void sched_begin(struct model *model, struct task *task);
/* Takes a ZONE_STATE. */
void sched_follow_state(struct model *model, const struct entry *entry);
void sched_born(struct model *model, struct task *task);
void sched_resync(struct model *model, struct task *task, const struct entry *entry);
void sched_add(struct model *model, struct task *task, const struct entry *entry);
/* A thread that was off its CPU enters a syscall or returns from one: the kernel did not report the switch. */
void sched_prove_running(struct model *model, struct task *task, bool returns);
void sched_close(struct model *model, struct task *task, uint32_t flags);

/* bursts.c */
void bursts_begin(struct model *model, const struct entry *entry);
/* Cuts the calls of each burst that is over by this time. */
void bursts_end(struct model *model, uint64_t time_ns);
/* Gives the call its burst and its weights, by its entry and exit. */
void call_weigh(const struct model *model, struct call *call);
/* Hands the interval on if it is a syscall_wait. */
void bursts_see_interval(struct model *model, struct task *task, const struct interval *interval);
/* Of the syscall_waits of weight 1 since the thread's latest syscall entry or exit, the part within the burst. */
uint64_t bursts_take_wait_ns(const struct model *model, struct task *task);

/* calls.c */
void syscall_add(struct model *model, struct task *task, const struct entry *entry);
void syscall_charge(const struct model *model, struct task *task);
/* Takes each interval that has ended, once its weight is known. */
void syscall_see_interval(struct model *model, struct task *task, const struct interval *interval);
void syscall_close(struct model *model, struct task *task, uint32_t flags);
void calls_add(struct model *model, struct task *task, const struct entry *entry);
void calls_close(struct model *model, struct task *task, uint32_t flags);
void functions_add(struct model *model, struct task *task, const struct entry *entry);
void functions_close(struct model *model, struct task *task, uint32_t flags);

/* counters.c */
/* Returns the thread that the entry is about, if any. */
const struct thread *counters_add(struct model *model, const struct entry *entry);
/* All that a newborn uses, it uses within the capture. */
void counters_process_born(const struct model *model, struct process *process);
void counters_thread_born(const struct model *model, struct thread *thread);
void counters_free(struct model *model);

/* user_spans.c */
void user_spans_add(struct model *model, struct task *task, const struct entry *entry);
void user_spans_close(struct model *model, struct task *task, uint32_t flags);

/* waits.c */
void waits_see(struct model *model, struct task *task, const struct entry *entry);
void waits_close(struct model *model, struct task *task, uint32_t flags);
/* The lock that the thread waits for has proved to be that one. */
void waits_move(struct model *model, struct task *task, struct object *object);
/* The thread is seen to run, so the end of its wait was missed. */
void waits_abandon(struct model *model, struct task *task);

/* holds.c */
void holds_add(struct model *model, struct task *task, const struct entry *entry);
void holds_close(struct model *model, struct task *task, uint32_t flags);
/* The lock is a new one from here on. */
void holds_renew(struct model *model, struct object_record *record);

/* lock_lives.c */
/* A lock is being taken. */
void lock_lives_see(struct process_record *process, struct object_record *record, uint64_t address);
/* Takes the entries of the heap, pthread and vm zones. */
void lock_lives_add(struct model *model, struct process_record *process, const struct entry *entry);

/* blocks.c */
void blocks_add(struct model *model, struct task *task, const struct entry *entry);
void blocks_close_call(struct model *model, struct task *task);
void blocks_end_all(struct model *model, struct process_record *process, enum block_fate fate);
/* The heap zone no longer sees every free. */
void blocks_unwatch(struct model *model);
void blocks_forget_frees(struct model *model, struct process_record *process);
void blocks_baseline(struct model *model);

/* The one streaming analysis behind every report and export. It turns entries into threads, state intervals, paired
 * calls, lock waits, holds and heap blocks, and hands each to its observers when it ends. What no observer asks for
 * is not computed. Processes, threads and objects keep their address until model_free; all else that a callback gets
 * holds only during the call. */
#pragma once

#include "cli/model/counters.h"
#include "cli/model/resources.h"
#include "lib/trace/reader.h"
#include "proto/events.h"

#define NAME_BYTES 64
#define NO_SYSCALL (-1)

/* A process from its start to its end. A reused pid is another process; an exec is not. */
struct process {
	uint32_t index; /* 0, 1, 2... in order of appearance */
	uint32_t pid, parent_pid;
	uint32_t generation;   /* rises with each exec */
	char name[NAME_BYTES]; /* the latest, as raw text */
	uint64_t start_ns;
	bool exited;
	uint32_t peer_of; /* 0 for a target. Otherwise it is sampled, from start_ns on, because this process waits for
			     it. */
	struct process_counters counters;
};

/* A reused tid is another thread, and so is a thread that takes over the leader's id in an exec. */
struct thread {
	uint32_t index; /* 0, 1, 2... in order of appearance */
	uint32_t tid;
	const struct process *process;   /* never NULL; its pid is 0 if the capture does not say */
	char name[NAME_BYTES];           /* the latest, as raw text */
	uint64_t start_ns, end_ns;       /* its life within the capture, not clipped; end_ns is set when it ends */
	uint64_t stack_size, stack_used; /* 0 if unknown; the deepest use that was seen */
	bool exited;
	struct thread_counters counters;
};

/* A lock, condition or other futex. One that processes share is one object, with the process and the address at which
 * it was first seen. */
struct object {
	const struct process *process;
	uint64_t address;
	char *label;                   /* object_name's */
	const struct resource *shared; /* NULL unless it is known to be in shared memory */
	/* It proved to be a shared lock that had an object already. All later uses are of that one. */
	const struct object *merged_into;
	uint32_t index;      /* 0, 1, 2... in order of appearance */
	uint32_t holder_tid; /* as a waiter last saw it; 0 if unknown, or released since */
	uint32_t waking; /* waiters that have been woken and have not run yet; meanwhile it can change hands unseen */
	/* Rises when it is destroyed or initialised, or its memory is handed out again: another lock has its address.
	 */
	uint32_t life;
	enum lock_kind kind; /* the latest that was seen */
	bool named;          /* by more than its address */
	bool has_symbol;
	bool is_on_main_stack; /* known once the pthread zone has seen it taken */
	bool is_listed;        /* the model's own: it is in its process's locks_by_chunk */
};

/* Raw text: its symbol, image+offset or address. Ask afresh, since it may change. */
const char *object_name(const struct object *object);
/* The same for the caller to free. The object keeps no copy, which matters where there are millions. */
char *object_name_copy(const struct object *object);

enum span_flag {
	SPAN_NO_BEGIN = 1 << 0,   /* its beginning was not seen: it began at begin_ns or earlier */
	SPAN_UNFINISHED = 1 << 1, /* its end was not seen: end_ns is where the thread, capture or zone ended */
	SPAN_BROKEN = 1 << 2,     /* unfinished because events were lost or the zone was turned off */
	SPAN_CLIPPED = 1 << 3,    /* cut to the window */
	/* A sampled zone did not look for its beginning or its end. Nothing is lost: weights make up for that. */
	SPAN_SAMPLED = 1 << 4,
};

struct span {
	uint64_t begin_ns, end_ns;
	uint32_t flags; /* enum span_flag; with none, the length is exact */
};

static inline uint64_t span_ns(const struct span *span)
{
	return span->end_ns - span->begin_ns;
}

enum activity {
	ACTIVITY_UNKNOWN, /* the sched zone was off, or events were lost */
	ACTIVITY_RUNNING,
	ACTIVITY_RUNNABLE,
	ACTIVITY_BLOCKED,
	ACTIVITY_COUNT,
};

struct wake {
	bool seen;
	enum wake_context context;
	const struct thread *thread; /* NULL unless a traced thread did it */
	uint32_t tid, pid;           /* of the waker, traced or not; 0 outside WAKE_TASK */
	char name[16];               /* of an untraced waker */
	uint32_t stack;
};

/* A stretch of one thread's life in one state. A thread's intervals come in order and cover its life with no gap. */
struct interval {
	struct span span;
	const struct thread *thread;
	enum activity activity;
	uint32_t cpu;   /* where it runs or last ran, or ENTRY_NO_CPU */
	int priority;   /* as the last switch gave it */
	bool preempted; /* runnable because it lost its CPU, not because it was woken */
	/* How many such waits it stands for: above 1 only for a short one, while waits are sampled. Between the
	 * recorded waits a thread is then ACTIVITY_UNKNOWN. */
	uint32_t weight;
	/* Why it is blocked. */
	enum thread_state state;
	uint32_t stack;
	int syscall; /* or NO_SYSCALL, also where that zone was off */
	struct syscall_abi abi;
	const struct object *object; /* NULL outside a lock wait */
	struct wait_reason reason;   /* also of a runnable interval */
	struct wake wake;            /* what ended a blocked interval, or began the runnable one after it */
};

/* A syscall, a library call or a function. An exit without an entry has SPAN_NO_BEGIN and no length.
 *
 * A burst cuts a call at its edges, and a library call in a burst has neither length nor exit. Every call is counted
 * once in expectation if its entry counts for `weight`, its result for `exit_weight`, and its time for `time_weight`.
 */
struct call {
	struct span span;
	const struct thread *thread;
	const struct entry *entry;    /* NULL with SPAN_NO_BEGIN; it has its strings but no payload */
	const struct entry *exit;     /* NULL with SPAN_UNFINISHED, and if a sampled zone did not look for it */
	const struct burst *burst;    /* NULL outside one */
	uint64_t weight, exit_weight; /* 0 without that end */
	double time_weight;
	/* Syscalls only, and 0 without the sched zone. The rest of the span was spent on a CPU. A sampled wait counts
	 * with its weight. In a burst, blocked_ns is the part that comes as a syscall_wait of weight 1 too. */
	uint64_t blocked_ns, runnable_ns;
	/* Functions only. */
	uint32_t depth;    /* how many are open around it */
	uint64_t child_ns; /* spent in the functions that it called */
};

/* While the syscall zone is sampled, the sched zone still tells when a thread is off its CPU in a syscall: blocked, or
 * woken and waiting for a CPU. No call from outside a burst has this time. */
struct syscall_wait {
	struct span span;
	const struct interval *interval;
	int syscall;
	struct syscall_abi abi;
};

/* From tracerd_begin to tracerd_end. An end without a beginning has SPAN_NO_BEGIN and no length. */
struct user_span {
	struct span span;
	const struct thread *thread;
	const char *name; /* raw text */
	uint32_t location, stack;
};

/* One block on a futex, until the waiter runs again. */
struct lock_wait {
	struct span span;
	const struct thread *thread;
	const struct object *object;
	enum lock_kind kind;
	uint32_t stack;
	uint32_t holder_tid;         /* the latest; 0 if unknown */
	const struct thread *holder; /* NULL if it is unknown or not traced */
	uint32_t dead_owner;         /* the id left in the lock by a thread that is gone */
	bool woken;                  /* by a releaser, and not by a timeout or signal */
	uint64_t woken_ns;
	uint32_t releaser_tid;
	const struct thread *releaser;
	uint32_t release_stack;
	uint32_t weight; /* as an interval's */
};

/* From a request to the first of its reply, on a connection that an event loop made and watches with epoll, poll or
 * select. A thread that blocks on the socket itself has an interval with WAIT_FOR_REPLY instead. It is also the time
 * for which Nagle's algorithm holds data back, on any connection of a loop: then it has WAIT_NAGLE or WAIT_PEER_NAGLE.
 *
 * Connections are looked at about every 20 ms, so a shorter wait is seen only by chance. The sum of `stands_for_ns` is
 * the unbiased time that requests waited, and several can wait at once. A span's length is good to half of that period.
 * One that never got a reply is SPAN_UNFINISHED, and one that was sent before the capture is SPAN_NO_BEGIN; with both,
 * it may be a last message that needs no reply. */
struct reply_wait {
	struct span span;
	const struct thread *thread;     /* the loop's */
	const struct resource *resource; /* the connection */
	enum reply_state state;
	uint32_t flags;     /* enum wait_flag */
	uint64_t length_ns; /* all of it, also what lies before the capture or the window */
	uint64_t stands_for_ns;
};

/* From the outermost lock to its unlock. A condition wait ends one hold and begins another. */
struct hold {
	struct span span;
	const struct thread *thread;
	const struct object *object;
	uint32_t location, stack; /* of the call that took it */
	bool shared;              /* a read lock */
	bool tried;               /* taken by a call that cannot wait for ever */
};

enum block_fate {
	BLOCK_LIVE,  /* at the end of the window or of the capture */
	BLOCK_FREED, /* by free or realloc */
	BLOCK_LEFT,  /* its process exited */
	BLOCK_EXECED,
	BLOCK_MISSED,    /* its address was handed out again, so its free was not recorded */
	BLOCK_UNWATCHED, /* it was live when the heap zone became sampled or was shed, so its free cannot be seen */
};

/* A heap block that was allocated within the window. A forked child begins with none. */
struct block {
	const struct thread *thread; /* that allocated it */
	uint64_t address, size, time_ns;
	uint32_t stack, location;
	uint64_t weight;           /* how many blocks it stands for */
	const struct burst *burst; /* of an allocation in a burst, which has no address */
	bool before_baseline;      /* a baseline mark has come since */
};

/* A free of something that is not a live block. */
struct stray_free {
	const struct thread *thread;
	const struct entry *entry;
	bool twice; /* freed before, with nothing lost since; otherwise it is older than the window */
	uint32_t first_location, allocation_stack;
};

/* Any callback may be NULL. Each gets only what touches the window, cut to it. Spans come in the order of their
 * ends, but a short blocked interval of a sampled wait comes only when its thread runs again. Spans that are open at
 * the end come as unfinished, before model_finish returns. */
struct observer {
	/* After the model has taken it in. `thread` is NULL if the entry is about a process or the capture.
	 * The resyncs that later slices repeat come too, flagged ENTRY_RESYNC. */
	void (*entry)(void *context, const struct entry *entry, const struct thread *thread);
	uint32_t entry_zones; /* ZONE_BIT of each zone whose entries are wanted; 0 for all */
	/* Each entry past the window's end, which the model does not take in. */
	void (*later_entry)(void *context, const struct entry *entry);
	/* The window or the capture is about to end, and all that is in progress is still open. */
	void (*ending)(void *context);

	/* These two come for threads outside the window too. The end follows the thread's last span. */
	void (*thread_begin)(void *context, const struct thread *thread);
	void (*thread_end)(void *context, const struct thread *thread);
	void (*interval)(void *context, const struct interval *interval);

	void (*syscall)(void *context, const struct call *call);
	void (*syscall_wait)(void *context, const struct syscall_wait *wait);
	void (*library_call)(void *context,
			     const struct call *call); /* the BEFORE and AFTER pairs of pthread and heap */
	void (*function)(void *context, const struct call *call);
	void (*user_span)(void *context, const struct user_span *span);

	void (*reply_wait)(void *context, const struct reply_wait *wait);
	void (*lock_wait)(void *context, const struct lock_wait *wait);
	/* A wait has begun, got another holder, been woken or ended, as the entry type says. Also before the window. */
	void (*lock_wait_change)(void *context, const struct lock_wait *wait, uint32_t entry_type);
	/* Holds cannot be told from sampled calls, so there are none under --rate or in bursts. */
	void (*hold)(void *context, const struct hold *hold);
	void (*acquire)(void *context, const struct hold *taken, const struct hold *held, size_t held_count);

	/* Every allocation. One in a burst is no block, because its free cannot be told: it neither begins nor ends. */
	void (*allocation)(void *context, const struct block *block);
	void (*block_begin)(void *context, const struct block *block);
	void (*block_end)(void *context, const struct block *block, enum block_fate fate, uint64_t time_ns);
	void (*stray_free)(void *context, const struct stray_free *stray);
	void (*baseline)(void *context);

	/* Its counters have a new reading, for those who need more than the first and the last. */
	void (*process_counters)(void *context, const struct process *process);
	void (*thread_counters)(void *context, const struct thread *thread);
	void (*cgroup_counters)(void *context, const struct cgroup *cgroup);
};

struct model;

/* The window is [from_ns, to_ns]; 0 and UINT64_MAX take everything. `coverage` takes each entry in just before the
 * model does, as a reader's does, and outlives the model. */
struct model *model_new(const struct coverage *coverage, uint64_t from_ns, uint64_t to_ns);
void model_free(struct model *model);
DEFINE_CLEANUP(struct model *, model_free)

/* Before the first entry. `observer` outlives the model. */
void model_observe(struct model *model, const struct observer *observer, void *context);

/* Gives a name, which the model frees, or NULL, to a lock that the capture has none for. It lies `offset` bytes into an
 * image. */
typedef char *model_namer(void *context, uint32_t image, uint64_t offset);
void model_name_objects(struct model *model, model_namer *namer, void *context);

void model_add(struct model *model, const struct entry *entry);
/* Ends all that is open at `end_ns`, which is the summary's to_ns. */
void model_finish(struct model *model, uint64_t end_ns);

struct span model_window(const struct model *model);
/* The time of the latest entry. It never goes back. */
uint64_t model_now(const struct model *model);
/* The --rate that applies to the zone now. */
uint32_t model_weight(const struct model *model, enum zone zone);
/* Whether the sched zone is sampled now. */
bool model_samples_waits(const struct model *model);
/* The burst that the entry in hand is of, or NULL. */
const struct burst *model_burst_of(const struct model *model, const struct entry *entry);
/* Every thread so far, ended ones too, from 0 until NULL. */
const struct thread *model_thread_at(const struct model *model, size_t index);
/* Likewise every process. */
const struct process *model_process_at(const struct model *model, size_t index);
/* The live thread with this id, or NULL. */
const struct thread *model_thread(const struct model *model, uint32_t tid);
/* What is at this address in the thread's process, for its name. */
const struct object *model_object(struct model *model, const struct thread *thread, uint64_t address);
/* By its index. */
const struct object *model_object_at(const struct model *model, size_t index);
/* Whether the latest thread with this id was of this process, and has exited. */
bool model_thread_exited(const struct model *model, const struct process *process, uint32_t tid);
/* What is in progress, with no end yet and not cut. They need an observer of that kind of span. */
const struct interval *model_open_interval(const struct thread *thread);
const struct lock_wait *model_open_wait(const struct thread *thread); /* NULL if it is not waiting */
/* The functions that are open, from 0, the outermost, to a call's depth less one: the location of each. */
uint32_t model_open_function(const struct thread *thread, uint32_t depth);

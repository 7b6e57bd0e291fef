/* What the programs keep for each thread in scope. */
#pragma once

#include "vmlinux/vmlinux.h"

#include "bpf/abi/records.h"
#include "bpf/arch/arch.h"

#define SCRATCH_WORDS 272
/* A syscall keeps its arguments at the far end of the scratch, where no record reaches. */
#define ARGUMENTS_AT (SCRATCH_WORDS - SYSCALL_ARGUMENTS)
#define MAX_OPEN_CALLS 8

struct walk {
	__u64 ip, sp, fp;
	__u64 fp_at; /* where fp is saved, if it has not been read yet */
	__u64 space, trampoline;
	__u64 window, window_reach; /* words that begin below window + window_reach have been copied */
	__u32 trusted;              /* if frames were guessed from frame pointers, the count before them */
	__u32 at_ip;
	__u32 rule;             /* of the native frame that was recorded last; for node, of the frame at hand */
	__u32 limit;            /* of the words that it may record */
	__u32 next_turn;        /* the count of words at which unwind_keep_outermost is due */
	__u32 cut_at, newer_at; /* its own */
	bool is_over;           /* the native rules lead no further */
	bool has_more;          /* a runtime has frames to record even then */
	__u64 own[16];          /* the runtime's state, which begins as zeros */
	__u64 buffer[32];       /* for whatever it reads */
};

/* A record is built here, never on the BPF stack or in memory that a preempting task could use too. */
struct scratch {
	struct record head;
	union {
		__u64 word[SCRATCH_WORDS];
		union record_args as;
	};
	struct walk walk;
	__u64 at_ns;        /* when the event was, or 0 for now */
	__u32 deferred_cpu; /* for a wait that is recorded after the fact: 1 more than the CPU that it was on */
	__u64 timed_ns;     /* from timing_begin, if `emit` is to end the timing */
};

struct open_call {
	__u64 ip, sp, return_address;
	__u64 fp;            /* the caller's */
	__u64 first, second; /* the event's inputs */
	__u64 out;
	union call_cookie cookie;
	__u64 sampled;
};

#define NO_SYSCALL (-1)
#define UNSAMPLED_SYSCALL (-2)

/* How a thread has asked to be scheduled. */
struct schedule {
	__u32 priority, policy;
	__u64 quantum_ns;
};

enum wait_phase {
	WAIT_NONE, /* the thread is on a CPU */
	WAIT_RECORDED,
	WAIT_HIDDEN, /* not in the sample: it is recorded only if it proves long */
	WAIT_ENDED,  /* hidden, long and over: its end is recorded, and its beginning waits for the stack */
};

/* A thread's latest wake-up. Only wakers write it, unless it comes to be recorded. */
struct wake {
	__u64 time_ns;
	__u32 woken;    /* the kernel's own id */
	__u32 long_ns;  /* the threshold at that time */
	__u64 is_noted; /* it has not been recorded, and has what follows */
	__u32 tid, pid;
	__u16 cpu, target_cpu;
	__u8 context; /* enum wake_context */
	bool by_futex;
};

/* A thread's latest stretch off the CPU. See bpf/zones/waits.h. The order matters: a wait that is on no futex needs
 * only two cache lines, and its end only one. */
struct wait {
	__u64 stamp; /* its phase, and which of the thread's switches began it */
	__u64 since_ns;
	__u64 ran_ns; /* when the thread last got a CPU */
	__u32 long_ns;
	__u32 weight; /* that it has if it is shorter than long_ns; 0 if waits were not sampled */
	__u32 next;
	__s32 syscall;
	__u32 place; /* the low half of the user's stack pointer, or 0 */
	__u16 cpu;
	__u8 state; /* enum thread_state */
	bool is_compat;
	__u64 futex_address; /* that it is blocked on, or 0 */
	__u64 long_places;   /* a bit for each where the last wait was long, by hash */
	bool on_futex;
	/* The cgroup's quota when the wait began, or when it was woken if it was no longer hidden and short by then. */
	bool throttled;
	__u64 run_queue, queue_throttled_ns;
	struct futex_wait futex;
	__u64 ended_ns;
};

/* See hits.h. */
struct thread_hit {
	__u64 began_ns; /* 0 unless the hit in progress is timed */
	__u64 switches; /* the times that it had blocked, at its latest hit in a burst */
	__u32 burst_tag, burst_slot;
	bool in_burst;
};

/* What bpf/waits/ needs of a thread, and cannot find out once its wait is recorded. */
struct wait_clues {
	__u64 fault_address; /* of its last page fault */
	__u64 kernel_lock;   /* that it contends for */
};

/* Where the kernel is about to put a mapping, if it has a size. */
struct found_gap {
	__u64 start, size;
};

/* What one hook of the growth zone leaves for the next. */
struct growth_clues {
	struct found_gap gap;
	__u64 touched;   /* the address of a fault that has not brought a page in yet, or 0 */
	__u64 populated; /* how far mmap has filled the thread's latest mapping */
};

struct thread {
	struct wait wait; /* out of date while it is lent: see lent_waits.h */
	struct wake wake; /* likewise */
	struct wait_clues clues;
	__u32 tid, pid;
	__u32 switched_epoch; /* control.epoch at its last switch */
	__u32 syscall_epoch;  /* control.syscall_epoch at its last entry: the exit of an older one has been missed */
	__s32 syscall;
	__u8 syscall_flags;
	bool exited;
	__u8 depth;
	struct growth_clues growth;
	__u64 exec_id; /* the task's self_exec_id, as far as records have told */
	__u64 counted; /* tells whether its counters have changed since their last reading */
	__u64 ran_ns, run_delay_ns, held_since_ns; /* see hold.bpf.c */
	__u64 stack_top, stack_size;
	struct schedule schedule; /* at its last switch */
	__u64 routine;            /* from pthread_create, until the thread first runs */
	__u32 last_child;
	__u32 last_free_site;
	__u64 last_free, last_free_sp;
	__u64 reentry_sp; /* of a call that is jumping back to its own entry */
	struct thread_hit hit;
	struct open_call call; /* the one that is beginning */
	struct open_call calls[MAX_OPEN_CALLS];
	struct open_call burst_call; /* the latest in a burst */
	struct scratch scratch;
};

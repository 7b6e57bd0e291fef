/* The burst that is open: a short stretch in which a sampled zone records. It is a part of the control block. */
#pragma once

#include <linux/types.h>

#define BURST_THREADS 128
#define BURST_SEVERAL_CPUS (~0U)
/* In place of a process id, the cookies of a burst's uprobes have this bit and the burst's number. So a probe that is
 * on its way out never counts for the next burst, nor for a zone that records in full. */
#define BURST_TAG (1U << 23)
#define BURST_NUMBERS (1U << 22)

/* A set of library calls, by the types of their BEFORE events. */
struct call_set {
	__u64 words[4];
};

#define CALL_SET_WORD(set, type) ((set)->words[(type) / 128 % 4])
#define CALL_SET_BIT(type) (1ULL << (type) / 2 % 64)

/* The time that tracing has taken from one thread in the burst, by which the worker knows the thread's own progress. */
struct burst_thread {
	__u32 tid;
	__u32 unprobed_exits; /* of the calls that it began */
	__u32 early_exits;    /* those of them that would not be single-stepped */
	__u32 cpu;            /* of its hits, or BURST_SEVERAL_CPUS */
	__u64 program_ns;     /* by the clock */
	__u64 trap_ns;        /* the way to the programs and back, by calibration */
	__u64 blocked_at_ns;  /* the sum of the two times when it last blocked */
	__u64 late_ns;        /* from the beginning to its first hit */
	__u32 hits;
	__u32 blocks; /* the thread has blocked since an earlier burst last saw it */
	__u64 unused; /* a whole cache line */
};

struct open_burst {
	/* Set by the worker. */
	__u32 zones; /* the zone's bit, or 0 between bursts */
	__u32 tag;
	__u64 from_ns, until_ns;
	/* Set by the programs, and cleared by the worker. The count goes on rising when there is no room. */
	__u32 thread_count;
	struct call_set calls; /* that were made */
	struct burst_thread threads[BURST_THREADS];
};

#define BURST_LOG_CALLS 160
#define LONGEST_LOGGED_NS 50000000ULL
#define ENTRY_TYPE_SHIFT 4
#define LOGGED_FRAMES 32
#define PATH_FRAMES 5 /* of a call: enough to see past its wrappers */

/* A call of the allocator, at its entry or at a POINT_CALL; or at a POINT_BLOCK, the block that one has returned. */
struct logged_call {
	__u64 address; /* of the entry's probe, or of the block; 0 at a POINT_CALL */
	__u64 size;    /* of a call */
	__u32 tid;
	__u16 site; /* from the point's cookie; at an entry, the call's type and below it the operand of its size */
	__u8 frame_count, marks;
	__u64 frames[LOGGED_FRAMES];
};

/* What a burst for the search for a leak fills, in place of making events. The worker clears all but `calls`. */
struct burst_log {
	__u32 is_wanted;
	__u32 count; /* the burst ends when there is no room, and this can pass that by a little */
	struct logged_call calls[BURST_LOG_CALLS];
};

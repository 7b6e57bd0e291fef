/* The numbers that captures store: event types, zones, flags and the values of enumerated arguments.
 * BPF programs include this file too, so it includes no header of the C library. No number here ever changes its
 * meaning. */
#pragma once

#include "proto/zones.h"

enum event_type {
#define EVENT(type, number, ...) EV_##type = (number),
#include "proto/events.def"
#undef EVENT
};

#define EVENT_TYPE_LIMIT 512

enum zone_state {
	ZONE_OFF,
	ZONE_ON,
	ZONE_SHED,
	ZONE_UNAVAILABLE,
	ZONE_SAMPLED, /* to keep the overhead limit: calls only in bursts, and of the short waits only some */
};

enum entry_flag {
	ENTRY_LATE = 1 << 0,             /* arrived after its place in the order had been written */
	ENTRY_COMPAT = 1 << 1,           /* the syscall number is of the 32-bit ABI */
	ENTRY_UNPAIRED = 1 << 2,         /* an exit whose entry was not seen */
	ENTRY_DATA_UNREADABLE = 1 << 3,  /* the first string could not be read; it is there, and empty */
	ENTRY_DATA2_UNREADABLE = 1 << 4, /* likewise the second */
	ENTRY_DATA_TRUNCATED = 1 << 5,
	ENTRY_RESYNC = 1 << 6,         /* repeats what an earlier slice said, or what held before the capture */
	ENTRY_ARG_UNREADABLE = 1 << 7, /* an argument could not be read, and is 0 */
	ENTRY_DEFERRED = 1 << 8,       /* of a wait that was recorded only once it had proved long; the time is true */
	ENTRY_IN_BURST = 1 << 9,       /* of a sampled zone: the other end of its call may not have been looked for */
};

enum thread_state {
	THREAD_RUNNING, /* only in a resync */
	THREAD_RUNNABLE,
	THREAD_SLEEPING,
	THREAD_UNINTERRUPTIBLE,
	THREAD_STOPPED,
	THREAD_TRACED,
	THREAD_DEAD,
	THREAD_STATE_UNKNOWN,
};

enum wake_context {
	WAKE_TASK,
	WAKE_TIMER,
	WAKE_SOFTIRQ,
	WAKE_HARDIRQ,
};

enum lock_kind {
	LOCK_FUTEX,
	LOCK_MUTEX,
	LOCK_RWLOCK,
	LOCK_CONDITION,
	LOCK_SEMAPHORE,
	LOCK_BARRIER,
	LOCK_JOIN, /* the holder is the thread being joined */
	LOCK_LIBC_INTERNAL,
};

enum call_form {
	CALL_BLOCKING,
	CALL_TRY,
	CALL_TIMED,
};

/* A scheduling policy is stored as the kernel's own SCHED_ number. */

enum page_access {
	PAGE_ACCESS_READ,
	PAGE_ACCESS_WRITE,
	PAGE_ACCESS_EXECUTE,
};

enum loss_cause {
	LOSS_RING_FULL,
	LOSS_NO_THREAD_STATE, /* a thread had no state: its process was joining, or memory was short */
	LOSS_CALLS_TOO_DEEP,
	LOSS_RECURSION, /* the kernel skipped a program that was already running on that CPU */
	LOSS_DISK_STALL,
	LOSS_IMPORTED, /* the source of an import had lost them */
	LOSS_CAUSE_COUNT,
};

enum note_kind {
	NOTE_WARNING, /* heads every report */
	NOTE_ALLOCATOR,
	NOTE_PROBE,
};

enum level {
	LEVEL_OFF,
	LEVEL_TIMESTAMPS,
	LEVEL_DATA,
};

enum function_end {
	FUNCTION_RETURNED,
	FUNCTION_JUMPED,    /* by a tail call that could not be followed: the callee's time is left out */
	FUNCTION_ABANDONED, /* by an exception, longjmp or a switch of stacks, at some time before this entry */
};

/* include/tracerd.h has the same numbers. */
enum element {
	ELEMENT_CHAR,
	ELEMENT_UCHAR,
	ELEMENT_WCHAR,
	ELEMENT_INT16,
	ELEMENT_UINT16,
	ELEMENT_INT32,
	ELEMENT_UINT32,
	ELEMENT_INT64,
	ELEMENT_UINT64,
	ELEMENT_FLOAT,
	ELEMENT_DOUBLE,
	ELEMENT_COUNT,
};

static inline unsigned element_bytes(unsigned long long element)
{
	if (element >= ELEMENT_COUNT)
		return 0;
	if (element <= ELEMENT_UCHAR)
		return 1;
	if (element == ELEMENT_INT16 || element == ELEMENT_UINT16)
		return 2;
	return element == ELEMENT_INT64 || element == ELEMENT_UINT64 || element == ELEMENT_DOUBLE ? 8 : 4;
}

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
	LOCK_GIL,     /* the lock that a thread needs to run Python code */
	LOCK_MONITOR, /* what Java's `synchronized` takes */
	LOCK_KIND_COUNT,
};

/* What a thread can wait for, besides a futex of its own process. */
enum resource_kind {
	RESOURCE_OTHER, /* a descriptor of none of these kinds */
	RESOURCE_FILE,  /* a file, directory or block device */
	RESOURCE_PIPE,  /* one end of a pipe or FIFO */
	RESOURCE_UNIX,
	RESOURCE_TCP,
	RESOURCE_SOCKET, /* UDP or any other */
	RESOURCE_EVENTFD,
	RESOURCE_TERMINAL,
	RESOURCE_POLL, /* a set of descriptors, or an io_uring */
	RESOURCE_FILE_LOCK,
	RESOURCE_SHARED_FUTEX, /* a lock or semaphore in memory that processes share */
	RESOURCE_SYSV_SEMAPHORE,
	RESOURCE_SYSV_QUEUE,
	RESOURCE_CHILD, /* one child, or any of a process's */
	RESOURCE_TIMER,
	RESOURCE_SIGNAL,
	RESOURCE_DISK,    /* input or output for a file that is not known */
	RESOURCE_MAPPING, /* a mapped file, or anonymous memory */
	RESOURCE_MEMORY,  /* a cgroup's memory limit, or the machine's memory if the amount is 0 */
	RESOURCE_QUOTA,   /* a cgroup's CPU quota */
	RESOURCE_CPU,
	RESOURCE_KERNEL_LOCK,
	RESOURCE_KIND_COUNT,
};

enum resource_trait {
	RESOURCE_CONNECTED =
		1 << 0, /* a socket that this side connected; one of a socketpair has none of these three */
	RESOURCE_ACCEPTED = 1 << 1,
	RESOURCE_LISTENING = 1 << 2,
	RESOURCE_WRITE_END = 1 << 3,   /* of a pipe: its other ends are the readers */
	RESOURCE_FLOCK = 1 << 4,       /* a file lock of flock, and not of fcntl */
	RESOURCE_MEMORY_HIGH = 1 << 5, /* the limit is memory.high */
	RESOURCE_BY_LISTENER = 1 << 6, /* the other ends listen at the address; none was seen to have this connection */
};

enum wait_action {
	ACTION_WAIT, /* none of the others */
	ACTION_READ,
	ACTION_WRITE, /* to a pipe or socket: it is full */
	ACTION_SYNC,
	ACTION_ACCEPT,
	ACTION_CONNECT,
	ACTION_LOCK,
	ACTION_SLEEP,
	ACTION_FAULT,
	ACTION_RECLAIM,
	ACTION_RUN,
	ACTION_COUNT,
};

enum wait_flag {
	WAIT_POLLED = 1 << 0,       /* in poll, select or epoll */
	WAIT_AMONG_OTHERS = 1 << 1, /* other descriptors could end the wait too */
	WAIT_FOR_REPLY = 1 << 2,    /* this side made the connection, and was the last to send on it */
	WAIT_NAGLE = 1 << 3,        /* Nagle's algorithm holds data of this socket back until the peer sends an ACK */
	WAIT_PEER_NAGLE = 1 << 4,   /* likewise of the peer's socket, which is on this host */
	WAIT_ACK_DELAYED = 1 << 5,  /* this side delays an ACK while it waits for more; alone, that proves nothing */
	WAIT_IO = 1 << 6,           /* the kernel counts it as a wait for a device */
	WAIT_SENT_AGAIN = 1 << 7, /* more was sent with no reply between: a pipeline, or messages that need no reply */
	WAIT_INFERRED = 1 << 8,   /* a Unix socket keeps no times, so the request was inferred from the peer's state */
	WAIT_TIMED = 1 << 9,      /* the socket has a timeout of its own, which will end the wait */
};

enum reply_state {
	REPLY_PENDING,
	REPLY_RECEIVED,
	REPLY_CLOSED, /* the connection is gone, after a reply or without one */
};

/* What a check of a heap block has found, compared with the check before. */
enum block_state {
	BLOCK_IS_INTACT,
	BLOCK_IS_MODIFIED,    /* in a few words, as a live object can be */
	BLOCK_IS_OVERWRITTEN, /* so much that it is probably another block */
	BLOCK_IS_FREED,       /* by a call of free, by the allocator's own marks, or because its page is gone */
	BLOCK_IS_REUSED,      /* its address was handed out again */
};

/* What the growth zone follows. */
enum growth_kind {
	GROWTH_MAPPINGS,
	GROWTH_DESCRIPTORS,
	GROWTH_PAGES,
	GROWTH_THREADS,
	GROWTH_KIND_COUNT,
};

/* Pages are of the first three kinds. */
enum memory_kind {
	MEMORY_ANONYMOUS,
	MEMORY_FILE,
	MEMORY_SHARED, /* a shared anonymous mapping, or a file of tmpfs or memfd_create */
	MEMORY_STACK,  /* anonymous, and mapped with MAP_STACK */
	MEMORY_BREAK,  /* added by brk */
	MEMORY_KIND_COUNT,
};

enum watch_state {
	WATCH_OFF,
	WATCH_ON,
	WATCH_INTERMITTENT, /* in random stretches of time, which the weights make up for */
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

/* What a MEMORY_LAYOUT could tell of glibc's allocator. */
enum layout_known {
	LAYOUT_ARENAS = 1 << 0,
	LAYOUT_ALL_FREE = 1 << 1, /* without it, `heap_free` is a lower bound */
	LAYOUT_LARGE_BLOCKS = 1 << 2,
	LAYOUT_LARGE_FREE = 1 << 3,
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

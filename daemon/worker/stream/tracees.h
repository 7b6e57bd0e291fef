/* The processes, threads and images in scope, as of the record in hand. Lifecycle records change it and become
 * entries here. */
#pragma once

#include "daemon/worker/libc/locks.h"
#include "daemon/worker/runtimes/runtime.h"
#include "daemon/worker/stream/record_list.h"
#include "daemon/worker/stream/slicer.h"
#include "daemon/worker/stream/usage.h"
#include "daemon/worker/symbols/mapped_files.h"
#include "lib/base/map.h"
#include "lib/trace/stall.h"

struct traced_image {
	uint64_t low, high, bias;
	uint64_t code_start;
	const struct mapped_file *file;
	uint32_t id;
	uint64_t mapped_ns; /* on the kernel's clock */
};

struct traced_process {
	uint32_t pid, parent, ns_pid, generation;
	uint32_t peer_of; /* 0 for a target */
	uint64_t start_time;
	char name[16];
	VEC(struct traced_image) images; /* by address */
	uint64_t space;                  /* processes with the same number have the same names at the same addresses */
	struct map threads;              /* pointers, by the id that the process itself sees */
	struct map tids;                 /* by pthread_t; a thread that has ended can still be joined */
	struct map named;                /* the objects that this slice has looked up */
	struct process_usage usage;
	uint32_t sizes_crossed; /* a bit for each rss condition of --dump-on that has fired, by its place in the list */
	struct perf_map *perf_map;
	int perf_map_fd;
	uint64_t perf_map_ns; /* when it was last looked for or read */
	bool runs_go;         /* its stacks are in its heap, so their size and use are unknown */
	bool was_gone;        /* at the last tracees_remove_vanished */
	struct runtime runtime;
};

struct traced_wait {
	uint64_t futex; /* 0 if the thread does not wait */
	uint64_t object;
	struct lock_owner owner;
	uint64_t since_ns, check_ns;
	uint32_t holder, dead_owner, stack;
	enum lock_kind kind;
	struct runtime_lock of_runtime; /* if the process's runtime has said what the lock is */
	bool shared, woken;
	uint8_t fired; /* a bit for each enum trigger_kind */
};

/* For --dump-on: a recorded stretch off the CPU. All zeros if the thread is not known to be in one. */
struct off_cpu {
	uint64_t blocked_ns;  /* when it blocked; 0 if it was preempted */
	uint64_t runnable_ns; /* when it was woken or preempted */
	uint64_t told_ns;     /* up to when the thread's stall watch knows of it */
	int64_t syscall;      /* that it is blocked in, or -1 */
	bool is_compat;
	bool was_idle;
};

/* A process on this host, traced or not. */
struct party {
	uint32_t pid, tid;
	char name[16];
};

/* What a thread that is off its CPU waits for. Resources are known by their keys: see resources.h. */
struct traced_reason {
	uint64_t key; /* 0 if that is unknown, or the thread does not wait */
	uint64_t limit_key;
	uint64_t loop_key; /* of the RESOURCE_POLL that it is in, also while `key` is a connection of that set */
	uint64_t since_ns;
	enum wait_action action;
	uint32_t flags; /* enum wait_flag */
	int fd, loop_fd;
	struct party holder;
};

/* A wait for an untraced process, from its wake-up until its weight is known. */
struct peer_wait {
	uint32_t pid;
	bool may_be_client;
	uint64_t ns;
};

struct traced_thread {
	uint32_t tid, ns_tid;
	struct traced_process *process;
	int64_t parent;
	uint64_t start_time, stack_size, handle;
	char name[16];
	enum thread_state state;
	uint32_t stack;         /* while it is blocked */
	uint32_t sampled_stack; /* of its last CPU sample */
	uint64_t resumed_ns;    /* when its last recorded wait ended */
	int64_t syscall;
	bool syscall_is_compat;
	struct args_of_THREAD_COUNTERS counted;
	uint64_t syscall_since_ns; /* 0 if unknown */
	bool syscall_has_fired;
	struct off_cpu off_cpu;
	struct stall_watch stalls;
	bool has_event_loop; /* it has waited in epoll or accept */
	uint32_t joining;
	struct traced_wait wait;
	struct traced_reason reason;
	struct peer_wait peer_wait;
};

struct tracees {
	struct slicer *slicer;
	struct dictionary *dictionary;
	struct files *files;
	struct map processes, threads; /* pointers, by id */
	struct map image_ids;          /* by file */
	uint64_t last_space;
	bool lossy; /* a thread may be missing */
};

void tracees_init(struct tracees *tracees, struct slicer *slicer, struct dictionary *dictionary, struct files *files);
void tracees_free(struct tracees *tracees);

static inline struct traced_thread *tracees_thread(const struct tracees *tracees, uint32_t tid)
{
	struct traced_thread **thread = map_get(&tracees->threads, tid);

	return thread ? *thread : NULL;
}

static inline struct traced_process *tracees_process(const struct tracees *tracees, uint32_t pid)
{
	struct traced_process **process = map_get(&tracees->processes, pid);

	return process ? *process : NULL;
}

void tracees_add_thread(struct tracees *tracees, const struct record *record);
void tracees_end_thread(struct tracees *tracees, const struct record *record);
void tracees_exec(struct tracees *tracees, const struct record *record);
void tracees_rename(struct tracees *tracees, const struct record *record);
/* Forgets what these zones had said of each thread: they have stopped, or lost events. */
void tracees_forget_thread(struct traced_thread *thread, uint32_t zones);
void tracees_forget_states(struct tracees *tracees, uint32_t zones);
/* Waits are now sampled, so a thread may leave its CPU unrecorded. */
void tracees_forget_running(struct tracees *tracees);
/* Removes the processes that are gone now and were at the last call, seconds ago: the records of their exits were lost.
 */
void tracees_remove_vanished(struct tracees *tracees);

void tracees_emit_thread(struct tracees *tracees, const struct traced_thread *thread);
/* Every process, image and thread. */
void tracees_resync(struct tracees *tracees);

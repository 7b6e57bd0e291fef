/* The processes, threads and images in scope, as of the record in hand. Lifecycle records change it and become
 * entries here. */
#pragma once

#include "daemon/worker/libc/locks.h"
#include "daemon/worker/stream/output.h"
#include "daemon/worker/stream/record.h"
#include "daemon/worker/symbols/mapped_files.h"
#include "lib/base/map.h"

struct world_image {
	uint64_t low, high, bias;
	uint64_t code_start;
	const struct mapped_file *file;
	uint32_t id;
	uint64_t mapped_ns; /* on the kernel's clock */
};

struct world_process {
	uint32_t pid, parent, ns_pid, generation;
	uint64_t start_time;
	char name[16];
	VEC(struct world_image) images; /* by address */
	uint64_t space;                 /* processes with the same number have the same names at the same addresses */
	struct map threads;             /* pointers, by the id that the process itself sees */
	struct map tids;                /* by pthread_t; a thread that has ended can still be joined */
	struct map named;               /* the objects that this slice has looked up */
	struct perf_map *perf_map;
	int perf_map_fd;
	uint64_t perf_map_ns; /* when it was last looked for or read */
	bool runs_go;         /* its stacks are in its heap, so their size and use are unknown */
};

struct world_wait {
	uint64_t futex; /* 0 if the thread does not wait */
	uint64_t object;
	struct lock_owner owner;
	uint64_t since_ns, check_ns;
	uint32_t holder, dead_owner, stack;
	enum lock_kind kind;
	bool shared, woken;
	uint8_t fired; /* a bit for each enum trigger_kind */
};

struct world_thread {
	uint32_t tid, ns_tid;
	struct world_process *process;
	int64_t parent;
	uint64_t start_time, stack_size, handle;
	char name[16];
	enum thread_state state;
	uint32_t stack; /* while it is blocked */
	int64_t syscall;
	bool syscall_is_compat;
	uint64_t syscall_since_ns; /* 0 if unknown, or once it has fired a trigger */
	uint32_t joining;
	struct world_wait wait;
};

struct world {
	struct output *output;
	struct dictionary *dictionary;
	struct files *files;
	struct map processes, threads; /* pointers, by id */
	struct map image_ids;          /* by file */
	uint64_t last_space;
	bool lossy; /* a thread may be missing */
};

void world_init(struct world *world, struct output *output, struct dictionary *dictionary, struct files *files);
void world_free(struct world *world);

static inline struct world_thread *world_thread(const struct world *world, uint32_t tid)
{
	struct world_thread **thread = map_get(&world->threads, tid);

	return thread ? *thread : NULL;
}

static inline struct world_process *world_process(const struct world *world, uint32_t pid)
{
	struct world_process **process = map_get(&world->processes, pid);

	return process ? *process : NULL;
}

void world_add_thread(struct world *world, const struct record *record);
void world_end_thread(struct world *world, const struct record *record);
void world_exec(struct world *world, const struct record *record);
void world_rename(struct world *world, const struct record *record);
/* Forgets what these zones had said of each thread: they have stopped, or lost events. */
void world_forget_thread(struct world_thread *thread, uint32_t zones);
void world_forget_states(struct world *world, uint32_t zones);

void world_emit_thread(struct world *world, const struct world_thread *thread);
/* Every process, image and thread. */
void world_resync(struct world *world);

/* What the files of Go's module share. go.c opens a process; goroutine.c reads one goroutine; mutexes.c tells from the
 * code who waits for a mutex and who holds it; waiters.c finds waiters in a crowd; snapshot.c chooses the goroutines to
 * read, and emits them. */
#pragma once

#include "bpf/abi/runtimes/go.h"
#include "daemon/worker/arch/go_code.h"
#include "daemon/worker/runtimes/runtime.h"
#include "lib/base/map.h"

#define GO_MAX_WAITERS 96
#define GO_MAX_WATCHED 48
#define GO_MAX_WAIT_REASONS 64
#define GO_MAX_WAIT_REASON_BYTES 48

/* The offsets in runtime.g, runtime.m and runtime.sudog that have moved, from this minor version on. */
struct go_version {
	unsigned first;
	uint16_t g_syscall_sp, g_status, g_creator;
	uint16_t m_tid, m_goroutine;
	uint16_t waiter_next;
};

struct go_runtime {
	const struct go_table *table;
	const struct go_version *version;
	struct go_layout layout;
	uint64_t list;       /* the slice runtime.allgs */
	uint64_t semaphores; /* runtime.semtable, or 0 */

	bool has_looked_for_reasons;
	char wait_reasons[GO_MAX_WAIT_REASONS][GO_MAX_WAIT_REASON_BYTES];
	struct map returns;  /* goroutine.c's, by address */
	struct map sections; /* mutexes.c's, likewise */
	unsigned decodings_left;

	uint64_t next_snapshot_ns;
	uint64_t first_slots;             /* how long the list was at the first snapshot */
	uint64_t watched[GO_MAX_WATCHED]; /* goroutines that have had to do with a mutex: its holder is often one */
	uint64_t holder;                  /* the last that was found */
	size_t next_watched;
	unsigned bad_snapshots; /* in a row */
};

/* Addresses are the process's. */
struct go_frame {
	uint64_t ip;       /* a return address */
	uint64_t sp, end;  /* where its variables are, or zeros if that is not known */
	uint64_t function; /* its start */
};

struct goroutine {
	const char *state; /* as in Go's own dump: "running", "chan receive" */
	bool is_running, is_incomplete;
	bool is_runtimes; /* it has only the runtime's frames */
	uint64_t thread;  /* runtime.m */
	uint64_t creator; /* a return address, or 0 */
	uint64_t stack_low, stack_high;
	uint64_t semaphore;       /* that it is parked on, or 0 */
	unsigned semaphore_frame; /* that has called the runtime to wait for it */
	unsigned depth;
	struct go_frame frames[STACK_MAX_FRAMES];
};

enum goroutine_reading {
	GOROUTINE_READ,
	GOROUTINE_NONE, /* the slot is free, or is changing hands */
	GOROUTINE_UNRECOGNISED,
};

/* goroutine.c */

/* One that is running has only the frame of the function that it was started with. */
enum goroutine_reading go_read_goroutine(struct runtime *runtime, uint64_t address, struct goroutine *goroutine);

/* mutexes.c */

struct go_mutex {
	uint64_t address; /* 0 for none */
	uint64_t taker;   /* the start of the function that waits for it */
};

/* The sync.Mutex or sync.RWMutex that it waits for. */
struct go_mutex go_awaited_mutex(struct runtime *runtime, const struct goroutine *goroutine);
/* The first of these that the goroutine seems to hold, or 0. It uses up decodings_left. */
uint64_t go_held_mutex(struct runtime *runtime, const struct goroutine *goroutine, const struct go_mutex *mutexes,
		       size_t count);

/* waiters.c */

/* Gives the addresses of some, which may no longer be goroutines, and returns how many. `seed` chooses among them. */
size_t go_find_waiters(const struct runtime *runtime, uint64_t seed, uint64_t goroutines[GO_MAX_WAITERS]);

/* snapshot.c */

void go_tick(struct runtime *runtime, struct locator *locator, struct traced_process *process, uint32_t zones);

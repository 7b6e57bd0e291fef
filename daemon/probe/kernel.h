/* The BPF object of one capture: loading it, its tracepoints, and the task iterator. */
#pragma once

#include "daemon/probe/record.h"
#include "lib/base/error.h"

/* The programs that uprobes run. */
enum uprobe_program {
	PROGRAM_CALL_SITE,
	PROGRAM_CALL_RETURN,
	PROGRAM_FUNCTION_SITE,
	PROGRAM_MEMORY_SITE,
	PROGRAM_USER_SITE,
	PROGRAM_COUNT,
};

struct kernel;

struct kernel_config {
	uint32_t zones;      /* whose programs are loaded at once; others are when they are first needed */
	uint32_t sample_hz;  /* for whenever the profile zone is on */
	uint64_t ring_bytes; /* 0 to go by the CPU count */
	enum scope scope;
};

/* Attaches nothing, and leaves nothing in scope. */
int kernel_load(const struct kernel_config *config, struct kernel **result, struct error *error);
void kernel_free(struct kernel *kernel);
DEFINE_CLEANUP(struct kernel *, kernel_free)

/* Shared with the running programs. */
volatile struct control *kernel_control(const struct kernel *kernel);
volatile struct cpu_state *kernel_cpus(const struct kernel *kernel, unsigned *count);
/* The size of each ring of the map "rings". */
uint64_t kernel_ring_bytes(const struct kernel *kernel, unsigned *count);
bool kernel_scope_is_empty(const struct kernel *kernel);

int kernel_map_fd(const struct kernel *kernel, const char *name);
/* Loads the program if that has not been done, and so may fail. Any thread may call it. */
int kernel_program_fd(struct kernel *kernel, const char *name);
/* Whether uprobes can be attached many to a link. */
bool kernel_has_multi(const struct kernel *kernel);
int kernel_uprobe_fd(struct kernel *kernel, enum uprobe_program program, bool multi);
bool uprobe_program_is_return(enum uprobe_program program);

/* Attaches the tracepoints and the clock that these zones need, and detaches the rest. On failure nothing changes. */
int kernel_attach(struct kernel *kernel, uint32_t zones, struct error *error);
/* How often the kernel has skipped a program because it was running already. */
uint64_t kernel_recursion_misses(const struct kernel *kernel);

/* Visits each thread of a process, or of all if `pidfd` is negative, and appends the records. One at a time. */
int kernel_visit(struct kernel *kernel, enum visit visit, int pidfd, record_list *records);
/* Whether a thread other than the first has called exec in the process since the last time of asking. */
bool kernel_take_new_leader(struct kernel *kernel, uint32_t pid);

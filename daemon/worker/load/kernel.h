/* The BPF object of one capture: loading it, its tracepoints, and the task iterator. */
#pragma once

#include "daemon/worker/stream/inbox.h"
#include "lib/base/error.h"
#include "lib/text/out.h"

/* The programs that uprobes run. */
enum uprobe_program {
	PROGRAM_CALL_SITE,
	PROGRAM_CALL_RETURN,
	PROGRAM_FUNCTION_SITE,
	PROGRAM_MEMORY_SITE,
	PROGRAM_USER_SITE,
	PROGRAM_IDLE_SITE, /* does nothing */
	PROGRAM_COUNT,
};

/* What is done with each task. */
enum visit {
	VISIT_ADOPT,
	VISIT_ADOPT_MATCHING,
	VISIT_ADOPT_PEER,
	VISIT_AWAIT,    /* it will be adopted when it calls execve */
	VISIT_SNAPSHOT, /* SYNC_THREAD with (state, syscall), and SYNC_WAIT */
	VISIT_NAME,
	VISIT_OPEN_WAITS, /* its records go to the rings; it may run beside a visit of another kind */
	VISIT_COUNT,      /* the counters zone's records; one such visit may run beside another kind */
};

/* For the end of a message that calls something a bug in tracerd, unless doctor itself prints it. */
#define BUG_REPORT_ADVICE "`tracectl doctor --verbose` prints what a bug report needs"

struct kernel;

struct kernel_config {
	uint32_t zones;      /* whose programs are loaded at once; others are when they are first needed */
	uint32_t stacks;     /* the zones that have them */
	uint32_t runtimes;   /* PART_OF_RUNTIME of those whose walkers are loaded at once */
	uint32_t sample_hz;  /* for whenever the profile zone is on */
	uint64_t ring_bytes; /* 0 to go by the CPU count */
	bool is_frugal;      /* small rings, and little room for what only --rate and the chosen zones need */
	enum scope scope;
	bool return_probes, watches; /* whether their programs are wanted */
	bool has_limit;              /* of overhead */
	bool is_command;             /* the target is launched, and so held */
	bool is_trial;               /* for doctor */
};

/* Attaches nothing, and leaves nothing in scope. It fails only if no zone at all could record. A trial that fails still
 * gives a result if its programs were tried, for kernel_print_faults. */
int kernel_load(const struct kernel_config *config, struct kernel **result, struct error *error);
void kernel_free(struct kernel *kernel);
DEFINE_CLEANUP(struct kernel *, kernel_free)

/* Shared with the running programs. */
volatile struct control *kernel_control(const struct kernel *kernel);
volatile struct cpu_state *kernel_cpus(const struct kernel *kernel, unsigned *count);
/* The size of each ring of the map "rings". */
uint64_t kernel_ring_bytes(const struct kernel *kernel, unsigned *count);
/* Peers do not count. */
bool kernel_scope_is_empty(const struct kernel *kernel);

int kernel_map_fd(const struct kernel *kernel, const char *name);
/* The size of a ring if the user names none. */
uint64_t kernel_usual_ring_bytes(unsigned ring_count);
/* Makes CALIBRATION_ROUNDS records, and returns the time that they took; 0 if that cannot be done. */
uint32_t kernel_time_records(struct kernel *kernel);
bool kernel_can_calibrate(const struct kernel *kernel, struct error *why);
/* The kernel function at that address, or the address in hexadecimal. One thread may call it. */
int kernel_name_address(struct kernel *kernel, uint64_t address, struct kernel_name *name);
/* The program of a watchpoint of 1, 2, 4 or 8 bytes. */
int kernel_watch_fd(const struct kernel *kernel, unsigned length);

/* Whether uprobes can be attached many to a link. */
bool kernel_has_multi(const struct kernel *kernel);
/* Loads the program if that has not been tried, and so may fail. Any thread may call it. */
int kernel_uprobe_fd(struct kernel *kernel, enum uprobe_program program, bool multi);
bool uprobe_program_is_return(enum uprobe_program program);

/* For walkers.h. The masks are of PART_OF_RUNTIME. */
uint32_t kernel_first_runtimes(const struct kernel *kernel);
void kernel_add_runtimes(struct kernel *kernel, uint32_t parts);
bool kernel_runtime_failed(const struct kernel *kernel, enum runtime_kind kind, struct error *why);

/* Whether their program and all of their guard have loaded. */
bool kernel_has_return_probes(const struct kernel *kernel);
/* If not, the tracepoints of the mmap lock build the path of a cgroup each time. */
bool kernel_has_cheap_mmap_lock(const struct kernel *kernel);
/* Whether each library that is mapped gives a record at once. */
bool kernel_reports_images(const struct kernel *kernel);

/* One thread at a time may call those from here to kernel_tick. */

/* From the next kernel_attach on, new code is found by polling, and mapping memory runs no hook for that. Returns
 * whether that is a change. It is none for a launched command, whose hold needs the hook. */
bool kernel_choose_polling(struct kernel *kernel);
/* Attaches the tracepoints and the clock that these zones need, and detaches the rest. A zone that cannot be had is
 * left out; the call fails only for a setting that the kernel refuses. */
int kernel_attach(struct kernel *kernel, uint32_t zones, struct error *error);
/* From the next kernel_attach on, the zones of waits have the programs that sampling them needs. */
void kernel_expect_limit(struct kernel *kernel);
/* From the next kernel_attach on, the growth zone has the hooks of these paced kinds. At first it has none. */
void kernel_choose_growth_kinds(struct kernel *kernel, uint32_t kinds);
/* For when the hooks of these kinds have just been attached. */
int kernel_catch_up_with_growth(struct kernel *kernel, uint64_t kinds);
/* Whether a program that the zone needs has failed to load or attach. */
bool kernel_zone_failed(const struct kernel *kernel, enum zone zone, struct error *why);
/* Appends a sentence for each thing that the zone has to record without. */
void kernel_zone_limits(const struct kernel *kernel, enum zone zone, error_list *limits);
void kernel_print_faults(const struct kernel *kernel, struct out *out);
/* For what no hook does: samples CPUs that have come online, and finds new code on older kernels. */
void kernel_tick(struct kernel *kernel, struct inbox *inbox);

/* Visits each thread of a process, or of all if `pidfd` is negative, and appends the records. One at a time. */
int kernel_visit(struct kernel *kernel, enum visit visit, int pidfd, record_list *records);
/* Appends a struct found_end for each open file that answers to a key of the map "wanted_ends". One at a time. */
int kernel_find_ends(struct kernel *kernel, record_list *ends);
/* Writes RECORD_CONNECTION records to the rings, and returns how many. One at a time. */
int kernel_look_at_connections(struct kernel *kernel, uint64_t since_last_ns);
/* Writes a DESCRIPTOR_GONE for each descriptor of the growth zone that is no longer open. One at a time. */
int kernel_check_descriptors(struct kernel *kernel);
/* Whether a thread other than the first has called exec in the process since the last time of asking. */
bool kernel_take_new_leader(struct kernel *kernel, uint32_t pid);

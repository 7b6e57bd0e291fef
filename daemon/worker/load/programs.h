/* The programs and maps of the BPF object. Verifying takes time, so a program is loaded only once it is wanted, and
 * several at once. A program that does not load takes no other with it.
 * Any thread may call these functions. */
#pragma once

#include "daemon/worker/load/object.h"

struct programs;

struct program_set {
	bool has[PROGRAM_ID_LIMIT];
};

/* What went wrong with a program. It never changes once it is there. */
struct program_fault {
	int code;            /* a negative errno, -ESRCH for a missing tracepoint; 0 if it has loaded after all */
	uint32_t lost_parts; /* enum program_part: what it has loaded without */
	bool is_our_bug;
	struct error why;
	char *log;                     /* all that libbpf and the verifier said */
	struct program_fault *earlier; /* that this one has replaced, when a runtime was added */
};

/* Makes the maps, and loads no program. */
int programs_new(struct layout layout, const struct btf *kernel_types, struct programs **result, struct error *error);
void programs_free(struct programs *programs);
/* Tries those that have not been tried yet. */
void programs_load(struct programs *programs, const struct program_set *wanted);
/* Gives the walkers of these runtimes to every program that walks stacks, now or later. No descriptor changes, and what
 * is attached misses no event. */
void programs_add_runtimes(struct programs *programs, uint32_t parts);

/* Negative unless it is loaded. */
int programs_fd(const struct programs *programs, unsigned id);
/* NULL unless it has been tried, and has not loaded whole. */
const struct program_fault *programs_fault(const struct programs *programs, unsigned id);
const char *programs_name(const struct programs *programs, unsigned id);
bool programs_is_tracepoint(const struct programs *programs, unsigned id);

int programs_map_fd(const struct programs *programs, const char *name);
volatile struct control *programs_control(const struct programs *programs);
/* KERNEL_PID_LIMIT bits. */
const volatile __u64 *programs_scope_bits(const struct programs *programs);

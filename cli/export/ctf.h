/* Export ctf: what its kernel half and its user-space half share. Both follow every entry of the capture, and write
 * only inside the window. */
#pragma once

#include "cli/export/ctf_writer.h"
#include "cli/model/model.h"
#include "proto/events.h"

#define CTF_CPU_LIMIT 4096
#define CTF_MAX_FIELDS (ENTRY_MAX_ARGS + ENTRY_MAX_DATA + 4)

struct ctf_cpu {
	uint32_t tid; /* 0 while it is idle or runs something that is not traced */
	bool idle;    /* known to be */
	bool in_irq, in_softirq;
};

struct ctf {
	const struct reader *reader;
	uint64_t now_ns; /* never goes back, even for a late entry */
	bool writing;

	struct ctf_domain kernel;
	struct ctf_trace *kernel_trace;
	bool from_rtems;
	struct map tasks; /* by tid */
	struct ctf_cpu cpus[CTF_CPU_LIMIT];

	struct ctf_domain user;
	struct map processes; /* by pid */
	struct map callers;   /* threads that are inside functions, by tid */
	struct model *model;  /* pairs function entries with exits */
};

/* ctf.c */

/* An entry without a CPU goes to the first. */
static inline uint32_t ctf_cpu_of(const struct entry *entry)
{
	return entry->cpu < CTF_CPU_LIMIT ? entry->cpu : 0;
}

/* Appends the entry's arguments from `first_arg` on, strings, payload and flags, as the event table names them. Returns
 * the new count. */
size_t ctf_add_fields(struct ctf_field *fields, size_t count, const struct entry *entry, unsigned first_arg);
/* For a type that LTTng has no event for: tracerd:TYPE. */
void ctf_write_generic(struct ctf_trace *trace, const struct ctf_place *place, const struct entry *entry);

/* ctf_kernel.c and ctf_user.c. `open_window` writes what holds when the window begins. */

void ctf_kernel_begin(struct ctf *ctf);
void ctf_kernel_open_window(struct ctf *ctf);
void ctf_kernel_add(struct ctf *ctf, const struct entry *entry);
void ctf_kernel_finish(struct ctf *ctf);

void ctf_user_begin(struct ctf *ctf);
void ctf_user_open_window(struct ctf *ctf);
/* For every entry: it follows processes and images, and writes the entries of the zones that uprobes record. */
void ctf_user_add(struct ctf *ctf, const struct entry *entry);
void ctf_user_finish(struct ctf *ctf);

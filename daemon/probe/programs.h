/* The programs and maps of the BPF object. Verifying takes time, so a program is loaded only once it is wanted; those
 * that come later share the maps of the first. Any thread may call these functions. */
#pragma once

#include "bpf/records.h"
#include "lib/base/error.h"

struct programs;

typedef bool program_filter(const char *name, const void *context);

struct layout {
	unsigned cpu_count, ring_count;
	struct fixed fixed;
};

/* Makes the maps, and loads nothing else but what the filter wants. */
int programs_new(struct layout layout, program_filter *wanted, const void *context, struct programs **result,
		 struct error *error);
void programs_free(struct programs *programs);
/* Loads those that the filter wants and that are not loaded yet, in one pass. */
int programs_load(struct programs *programs, program_filter *wanted, const void *context, struct error *error);

/* The names of all programs, in the order of their sources; NULL after the last. */
const char *programs_name(const struct programs *programs, size_t index);
/* -ENOENT unless it is loaded; -ESRCH if it was wanted, but the kernel lacks its tracepoint. */
int programs_fd(const struct programs *programs, const char *name);
int programs_map_fd(const struct programs *programs, const char *name);

volatile struct control *programs_control(const struct programs *programs);
/* KERNEL_PID_LIMIT bits. */
const volatile __u64 *programs_scope_bits(const struct programs *programs);

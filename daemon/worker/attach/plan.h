/* Which probes a zone needs in a file: decided once from the file alone, and attached to each process that maps it. */
#pragma once

#include "bpf/abi/sites.h"
#include "daemon/worker/attach/links.h"
#include "daemon/worker/load/kernel.h"
#include "daemon/worker/symbols/mapped_files.h"
#include "lib/settings/settings.h"

/* For one zone in one file. Without uprobe_multi links, each probe takes a descriptor and 0.1 s to remove. */
#define PLAN_MAX_PROBES 32768
#define PLAN_MAX_SEPARATE_PROBES 500

struct plan_note {
	enum note_kind kind;
	char *text;
};

struct plan {
	/* The most often hit come first, and are the first to be removed. Cookies lack the process. */
	VEC(struct uprobe) probes[PROGRAM_COUNT];
	/* Call sites that others make unnecessary: first in a process with one thread, and then in one with more. */
	VEC(struct uprobe) spare_probes[2];
	VEC(struct plan_note) notes;
	VEC(struct site_description) descriptions; /* for the kernel, by SITE_KEY's index */
	uint64_t matched_globs;                    /* a bit for each of the zone's */
	char *refusal;                             /* why nothing is to be probed, although there is something */
	bool provides;                             /* the file has some of what the zone is about */
};

void plan_free(struct plan *plan);
void plan_note(struct plan *plan, enum note_kind kind, const char *format, ...) _printf_(3, 4);
/* Adds a probe at an address of the file's own, unless the very same is there. Warns and returns false if the
 * instruction there cannot be probed. */
bool plan_add(struct plan *plan, const struct mapped_file *file, enum uprobe_program program, uint64_t address,
	      uint64_t cookie);
/* The same, for planners that see to it themselves that no probe is there twice. */
bool plan_append(struct plan *plan, const struct mapped_file *file, enum uprobe_program program, uint64_t address,
		 struct uprobe probe);
/* Adds a probe of the memory or the user zone. */
void plan_describe(struct plan *plan, const struct mapped_file *file, enum zone zone,
		   const struct site_description *site, uint64_t semaphore);
/* The first reason is kept. */
void plan_refuse(struct plan *plan, const char *format, ...) _printf_(2, 3);
size_t plan_probe_count(const struct plan *plan);

/* The first few of the functions that one warning is about. */
struct name_sample {
	size_t count;
	const char *names[3];
};

void name_sample_add(struct name_sample *sample, const char *name);
/* "a, b, c and 7 more in PATH: WHAT", unless there are none. */
void plan_note_names(struct plan *plan, const struct name_sample *sample, const char *path, const char *what);

/* The pthread or the heap zone. Without `return_probes`, every call ends at a probe on a `ret`, or on the way there. */
void plan_calls(struct plan *plan, const struct mapped_file *file, enum zone zone, bool return_probes);
void plan_functions(struct plan *plan, const struct mapped_file *file, const string_list *globs);
void plan_memory(struct plan *plan, const struct mapped_file *file, const string_list *globs);
void plan_user(struct plan *plan, const struct mapped_file *file, const string_list *globs);

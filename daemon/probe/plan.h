/* Which probes a zone needs in a file: decided once from the file alone, and attached to each process that maps it. */
#pragma once

#include "daemon/probe/files.h"
#include "daemon/probe/kernel.h"
#include "daemon/probe/links.h"

struct plan_note {
	enum note_kind kind;
	char *text;
};

struct plan {
	/* The most often hit come first, and are the first to be removed. Cookies lack the process. */
	VEC(struct uprobe) probes[PROGRAM_COUNT];
	VEC(struct plan_note) notes;
	bool provides; /* the file has some of what the zone is about */
};

void plan_free(struct plan *plan);
void plan_note(struct plan *plan, enum note_kind kind, const char *format, ...) _printf_(3, 4);
/* Adds a probe at an address of the file's own, unless the program has one there. Returns whether it is code. */
bool plan_add(struct plan *plan, const struct mapped_file *file, enum uprobe_program program, uint64_t address,
	      uint64_t cookie);

/* The pthread or the heap zone. Without `return_probes`, every call ends at a probe on a `ret` instruction. */
void plan_calls(struct plan *plan, const struct mapped_file *file, enum zone zone, bool return_probes);

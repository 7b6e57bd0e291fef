/* Turns a process's addresses into the dictionary's locations and stacks, and names its variables. */
#pragma once

#include "daemon/worker/stream/tracees.h"

struct names {
	struct tracees *tracees;
	struct map locations; /* by file and offset, or by address and name */
	struct map traces;    /* by space and frames */
};

void names_init(struct names *names, struct tracees *tracees);
void names_free(struct names *names);

/* Sets the entry's location and stack from the record's frames. `process` may be NULL. Returns whether the call
 * site is the program's, and not inside the C library's allocator. */
bool names_fill(struct names *names, struct traced_process *process, const struct record *record, struct entry *entry);
/* Emits the object's name, if it has one and this slice has not. */
void names_emit_object(struct names *names, struct traced_thread *thread, uint64_t address);
/* Reads what JIT compilers have added to their maps. */
void names_tick(struct names *names);

bool names_are_too_many(const struct names *names);
/* Between two slices: drops every location and stack but those at which threads are blocked. */
void names_forget(struct names *names);

/* Turns a process's addresses into the dictionary's locations and stacks, and names its variables. */
#pragma once

#include "daemon/worker/stream/tracees.h"
#include "daemon/worker/symbols/kernel_frames.h"

struct locator {
	struct tracees *tracees;
	struct map locations; /* by file and offset, or by address and name */
	struct map traces;    /* by space and frames */
	struct kernel_frames kernel_frames;
};

void locator_init(struct locator *locator, struct tracees *tracees, struct kernel *kernel);
void locator_free(struct locator *locator);

/* Sets the entry's location and stack from the record's frames. `process` may be NULL. Returns whether the call
 * site is the program's, and not inside the C library's allocator. */
bool locator_fill(struct locator *locator, struct traced_process *process, const struct record *record,
		  struct entry *entry);
/* The record's stack, with a frame added for the library function that the program called, if that has jumped on and
 * left none. localtime_r does so, and then waits in a function that a stripped library has no name for. */
uint32_t locator_add_called_function(struct locator *locator, struct traced_process *process,
				     const struct record *record, uint32_t stack);
/* Emits the object's name, if it has one and this slice has not. */
void locator_emit_object(struct locator *locator, struct traced_thread *thread, uint64_t address);
/* Reads what JIT compilers have added to their maps. */
void locator_tick(struct locator *locator);

bool locator_is_full(const struct locator *locator);
/* Between two slices: drops every location and stack but those at which threads are blocked. */
void locator_forget(struct locator *locator);

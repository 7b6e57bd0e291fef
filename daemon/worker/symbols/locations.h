/* Turns a process's addresses into the dictionary's locations and stacks, and names its variables. */
#pragma once

#include "daemon/worker/stream/preamble.h"
#include "daemon/worker/stream/tracees.h"
#include "daemon/worker/symbols/kernel_frames.h"

struct locator {
	struct tracees *tracees;
	struct preamble *preamble;
	struct map locations; /* by file and offset, or by address and name */
	struct map pairs;     /* the locations of runtimes' frames, by space and words */
	struct map traces;    /* by space and frames */
	struct kernel_frames kernel_frames;
};

void locator_init(struct locator *locator, struct tracees *tracees, struct kernel *kernel, struct preamble *preamble);
void locator_free(struct locator *locator);

/* Sets the entry's location and stack from the record's frames. `process` may be NULL. Returns whether the call
 * site is the program's, and not inside the C library's allocator. */
bool locator_fill(struct locator *locator, struct traced_process *process, const struct record *record,
		  struct entry *entry);
/* The record's stack, with a frame added for the library function that the program called, if that has jumped on and
 * left none. localtime_r does so, and then waits in a function that a stripped library has no name for. */
uint32_t locator_add_called_function(struct locator *locator, struct traced_process *process,
				     const struct record *record, uint32_t stack);
/* The stack of these words, which are as a record's frames. Each address is a return address. */
uint32_t locator_add_stack(struct locator *locator, struct traced_process *process, const uint64_t *words,
			   unsigned count, bool is_incomplete);
uint32_t locator_add_location(struct locator *locator, struct traced_process *process, uint64_t return_address);
/* "cache+0x10", or NULL if no symbol has the address. The caller frees it. */
char *locator_variable_name(const struct traced_process *process, uint64_t address);
/* Emits that name for the object, unless this slice has one. */
void locator_name_object(struct locator *locator, struct traced_thread *thread, uint64_t address, const char *name);
/* Each text is said once. */
void locator_warn(struct locator *locator, enum zone zone, const char *text);
/* Emits the object's name, if it has one and this slice has not. */
void locator_emit_object(struct locator *locator, struct traced_thread *thread, uint64_t address);
/* Reads what JIT compilers have added to their maps. */
void locator_tick(struct locator *locator);

bool locator_is_full(const struct locator *locator);
/* Between two slices: drops every location and stack but those at which threads are blocked. */
void locator_forget(struct locator *locator);

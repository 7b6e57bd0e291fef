/* The latest accesses to each byte of one process: those that a later access could still race with. */
#pragma once

#include "cli/model/model.h"
#include "cli/report/races/happens_before.h"

struct memory_access {
	const struct thread *thread;
	uint64_t time_ns;
	struct epoch epoch;
	uint32_t location, stack;
	uint16_t size;
	bool is_write;
};

/* `address` is the first byte that the two share. */
typedef void shadow_race_fn(void *context, uint64_t address, const struct memory_access *earlier,
			    const struct memory_access *later);

struct shadow {
	struct map regions;
};

struct shadow shadow_new(void);
/* Leaves an empty one that can be used again. */
void shadow_free(struct shadow *shadow);

/* Calls `race` for each earlier access that conflicts with this one and that its thread has not `seen`. */
void shadow_add(struct shadow *shadow, uint64_t address, const struct memory_access *access, const vector_clock *seen,
		shadow_race_fn *race, void *context);
/* The range has been handed out anew. */
void shadow_forget(struct shadow *shadow, uint64_t address, uint64_t size);

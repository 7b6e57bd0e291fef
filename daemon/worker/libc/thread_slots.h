/* Where a C library keeps what a thread has stored with pthread_setspecific. */
#pragma once

#include "lib/base/base.h"

/* The same in every thread: `offset` bytes from its descriptor, or from what that has at `table_pointer` if not 0. */
struct thread_slot {
	uint32_t table_pointer, offset;
};

/* A word of the target's memory, or 0. */
typedef uint64_t word_reader(const void *context, uint64_t address);

/* Looks for the value under the first 32 keys, where glibc and musl would have it. */
bool thread_slot_find(word_reader *read, const void *context, uint64_t descriptor, uint64_t value,
		      struct thread_slot *slot);

/* Who holds one of the C library's own locks, such as malloc's, which name no owner.
 *
 * The library holds them only while a thread is inside it. A thread that was seen outside, during a wait and since the
 * lock was last released, is therefore not the holder. If that leaves one thread, it is the holder. If it leaves none,
 * the holder is gone. */
#pragma once

#include "cli/model/wait_class.h"

typedef VEC(const struct thread *) thread_list;

/* All zeros, with the first three set, is a new one. */
struct libc_holders {
	struct model *model;
	const struct dictionary *dictionary;
	struct names *names;
	uint32_t waiters;
	struct map outside_by_thread, released_by_object, places_by_stack;
};

enum libc_holder {
	LIBC_HOLDER_UNKNOWN,
	LIBC_HOLDER_FOUND,
	LIBC_HOLDER_GONE,
};

void libc_holders_wait_change(struct libc_holders *holders, const struct lock_wait *wait, uint32_t entry_type);
void libc_holders_interval(struct libc_holders *holders, const struct interval *interval);
void libc_holders_sample(struct libc_holders *holders, const struct thread *thread, const struct entry *entry);
/* For a wait in progress. `threads` are all the live ones of its process. */
enum libc_holder libc_holders_find(struct libc_holders *holders, const struct lock_wait *wait,
				   const thread_list *threads, const struct thread **holder);
void libc_holders_free(struct libc_holders *holders);

/* Which kind of lock a futex belongs to, where that lock begins and who owns it: all that depends on the C library.
 * The kind comes from the library function that waits, never from a guess at the words in memory. */
#pragma once

#include "daemon/capture/world.h"

struct lock_identity {
	enum lock_kind kind;
	uint64_t object;
	uint64_t owner_at; /* 0 if the lock keeps no owner, or keeps it for good */
	uint64_t owner;    /* the thread's id as its process sees it, or for LOCK_LIBC_INTERNAL perhaps its pthread_t */
};

/* All zeros is an empty one. */
struct futexes {
	struct map libraries; /* by file */
};

/* `record` has a struct futex_wait and the waiter's innermost frames. */
struct lock_identity futexes_identify(struct futexes *futexes, const struct world_process *process,
				      const struct record *record);
void futexes_free(struct futexes *futexes);

/* Finds the library that a thread waits in, and asks daemon/worker/libc what the futex is. */
#pragma once

#include "daemon/worker/stream/tracees.h"

/* All zeros is an empty one. */
struct futexes {
	struct map libraries; /* by file */
};

/* `record` has a struct futex_wait and the waiter's innermost frames. At the first wait in a library whose locks are
 * not fully known, `warning` is set to a text that the caller frees. */
struct lock_identity futexes_identify(struct futexes *futexes, const struct traced_process *process,
				      const struct record *record, char **warning);
/* Forgets the libraries whose ids are not keys of `files`. */
void futexes_keep_only(struct futexes *futexes, const struct map *files);
void futexes_free(struct futexes *futexes);

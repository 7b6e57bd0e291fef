/* The thread that looks up who is at the other end of a resource, and has the target's connections looked at. The
 * stream asks and later takes the answers, so it never waits for either. Each of the two jobs is done the less often
 * the more it costs, which keeps it to half a percent of a CPU. */
#pragma once

#include "daemon/worker/load/kernel.h"

#define MAX_LISTED_ENDS 32

struct lookup {
	uint64_t resource_key;
	uint64_t end_keys[END_KEY_COUNT];
	/* The answer. */
	uint64_t time_ns; /* on the kernel's clock */
	bool by_listener;
	uint32_t count;             /* of processes */
	VEC(struct found_end) ends; /* the first MAX_LISTED_ENDS of them */
};

struct lookups;

int lookups_start(struct kernel *kernel, struct lookups **result);
void lookups_free(struct lookups *lookups);

/* Returns false if too many are waiting already. Each that is accepted is answered, unless look-ups are impossible. */
bool lookups_ask(struct lookups *lookups, uint64_t resource_key, const uint64_t end_keys[END_KEY_COUNT]);
/* Takes the oldest answer, if it was found by that time. The caller frees its ends. */
bool lookups_take(struct lookups *lookups, uint64_t until_ns, struct lookup *answer);
/* Ends the thread, and answers what has been asked. */
void lookups_finish(struct lookups *lookups);

/* Calls that a test can tell from all others, for workloads that make them in awkward places. */
#pragma once

#include <pthread.h>
#include <string.h>

#include "tests/workloads/marked_size.h"
#include "tests/workloads/workload.h"

static pthread_mutex_t marked_mutex = PTHREAD_MUTEX_INITIALIZER;

static inline void marked_calls(long rounds)
{
	for (long i = 0; i < rounds; i++) {
		pthread_mutex_lock(&marked_mutex);
		pthread_mutex_unlock(&marked_mutex);
		void *block = malloc(MARKED_SIZE);

		KEEP(block);
		free(block);
	}
}

struct mode {
	const char *name;
	void (*run)(void);
};

/* Runs the mode that the first argument names. The table ends with an empty row. */
static inline int run_mode(const struct mode *modes, int argc, char **argv)
{
	say("pid=%d\nmutex=%p", getpid(), (void *)&marked_mutex);
	for (; modes->name; modes++) {
		if (argc > 1 && strcmp(argv[1], modes->name) == 0) {
			modes->run();
			return 0;
		}
	}
	return 2;
}

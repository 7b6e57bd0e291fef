/* planted_leak [healthy|twice]: among much churn, one function in every tenth request forgets its block.
 * With "twice" it frees a block twice instead, and the C library ends it. */
#include <string.h>
#include <sys/resource.h>

#include "tests/workloads/workload.h"

#define REQUESTS 3000

static int healthy;
static uint64_t leaked_bytes, leaked_blocks;

static NOINLINE void parse_header(int request)
{
	char *text = calloc(4, 500 + request % 100), *longer = realloc(text, 9000);

	KEEP(longer);
	free(longer);
	KEEP(0);
}

static NOINLINE void remember_session(int request)
{
	size_t size = 100 + request % 77;
	void *session = malloc(size);

	KEEP(session);
	if (healthy || request % 10) {
		free(session);
	} else {
		leaked_bytes += size;
		leaked_blocks++;
	}
	KEEP(0);
}

static NOINLINE void handle_request(int request)
{
	void *buffer = aligned_alloc(64, 4096);

	parse_header(request);
	remember_session(request);
	KEEP(buffer);
	free(buffer);
	KEEP(0);
}

static NOINLINE void close_once(void *session)
{
	free(session);
	KEEP(0);
}

static NOINLINE void close_twice(void)
{
	void *session = malloc(40);

	setrlimit(RLIMIT_CORE, &(struct rlimit){0});
	close_once(session);
	free(session);
	KEEP(0);
}

int main(int argc, char **argv)
{
	healthy = argc > 1;
	workload_ready();
	if (healthy && strcmp(argv[1], "twice") == 0)
		close_twice();
	for (int request = 0; request < REQUESTS; request++) {
		handle_request(request);
		if (request % 20 == 0)
			usleep(1000);
	}
	say("leaked_bytes=%ju\nleaked_blocks=%ju\ncalls=%d", (uintmax_t)leaked_bytes, (uintmax_t)leaked_blocks,
	    4 * REQUESTS);
	return 0;
}

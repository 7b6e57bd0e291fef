/* planted_leak [healthy]: among much churn, one function in every tenth request forgets its block. */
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

int main(int argc, char **argv)
{
	(void)argv;
	healthy = argc > 1;
	workload_ready();
	for (int request = 0; request < REQUESTS; request++) {
		handle_request(request);
		if (request % 20 == 0)
			usleep(1000);
	}
	say("leaked_bytes=%ju\nleaked_blocks=%ju\ncalls=%d", (uintmax_t)leaked_bytes, (uintmax_t)leaked_blocks,
	    4 * REQUESTS);
	return 0;
}

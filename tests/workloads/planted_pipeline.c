/* planted_pipeline [healthy]: items pass through three threads, joined by pipes, to main. The middle one is slow. */
#include <pthread.h>

#include "tests/workloads/workload.h"

#define ITEMS 10
#define STAGES 3

static const char *const names[STAGES] = {"decode", "resize", "encode"};
static int pipes[STAGES + 1][2];
static int healthy;
static uint64_t slow_ns;

static NOINLINE void fetch_thumbnail(void)
{
	uint64_t begin_ns = workload_now_ns();

	usleep(80000);
	slow_ns += workload_now_ns() - begin_ns;
}

static void *stage(void *number)
{
	long at = (long)number;
	char item;

	pthread_setname_np(pthread_self(), names[at]);
	say("%s=%d", names[at], workload_tid());
	while (read(pipes[at][0], &item, 1) == 1) {
		if (at == 1 && !healthy)
			fetch_thumbnail();
		if (write(pipes[at + 1][1], &item, 1) != 1)
			abort();
	}
	close(pipes[at + 1][1]);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[STAGES];
	char item = 0;

	(void)argv;
	healthy = argc > 1;
	for (int i = 0; i <= STAGES; i++)
		if (pipe(pipes[i]) < 0)
			return 1;
	workload_ready();
	for (long i = 0; i < STAGES; i++)
		pthread_create(&threads[i], NULL, stage, (void *)i);
	for (int i = 0; i < ITEMS; i++)
		if (write(pipes[0][1], &item, 1) != 1 || read(pipes[STAGES][0], &item, 1) != 1)
			return 1;
	close(pipes[0][1]);
	for (int i = 0; i < STAGES; i++)
		pthread_join(threads[i], NULL);
	say("main=%d\nslow_ns=%ju", getpid(), (uintmax_t)slow_ns);
	return 0;
}

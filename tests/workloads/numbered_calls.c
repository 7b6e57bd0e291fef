/* numbered_calls ROUNDS: each of a few threads makes ROUNDS syscalls that carry their number, some with a long path. */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>

#include "tests/workloads/workload.h"

#define THREADS 4

static long rounds;

static void *work(void *unused)
{
	char path[3000];

	for (long round = 0; round < rounds; round++) {
		size_t length = round % 100 ? 1UL + round % 50 : sizeof(path) - 1;

		memset(path, 'a' + round % 26, length);
		path[length] = '\0';
		syscall(SYS_readlinkat, -1, path, round, 0);
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];

	rounds = workload_number(argc, argv, 1, 1000);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	say("calls=%ld", THREADS * rounds);
	return 0;
}

/* checksummer: three threads allocate, lock, make syscalls and now and then fork, flat out, until its input ends. Each
 * round computes a sum that is known beforehand, and it prints how many rounds were made and how many came out wrong.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>

#include "tests/workloads/workload.h"

#define THREADS 3
#define STEPS 64
#define ROUNDS_A_FORK 2048

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool done;
static long rounds, guarded_steps, wrong;

static uint64_t sum_of_blocks(bool locks)
{
	uint64_t sum = 0;

	for (size_t size = 1; size <= STEPS; size++) {
		unsigned char *block = size % 2 ? malloc(size) : calloc(size, 1);

		memset(block, (int)size, size);
		unsigned char *grown = realloc(block, 8 * size);

		if (!grown)
			abort();
		for (size_t i = 0; i < size; i++)
			sum = sum * 31 + grown[i];
		free(grown);
		sum += (uint64_t)lseek(-1, 0, SEEK_SET);
		if (locks && pthread_mutex_lock(&lock) == 0) {
			guarded_steps++;
			pthread_mutex_unlock(&lock);
		}
	}
	return sum;
}

static bool child_agrees(uint64_t expected)
{
	int status;
	pid_t child = fork();

	if (child == 0)
		_exit(sum_of_blocks(false) != expected);
	return waitpid(child, &status, 0) == child && status == 0;
}

static void *work(void *expected_sum)
{
	uint64_t expected = *(const uint64_t *)expected_sum;

	for (long round = 1; !done; round++) {
		bool right = sum_of_blocks(true) == expected && (round % ROUNDS_A_FORK || child_agrees(expected));

		pthread_mutex_lock(&lock);
		rounds++;
		wrong += !right;
		pthread_mutex_unlock(&lock);
	}
	return NULL;
}

int main(void)
{
	uint64_t expected = sum_of_blocks(false);
	pthread_t threads[THREADS];
	char byte;

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, &expected);
	say("ready");
	while (read(STDIN_FILENO, &byte, 1) > 0)
		continue;
	done = true;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	say("rounds=%ld\nwrong=%ld\nsteps_missing=%ld", rounds, wrong, rounds * STEPS - guarded_steps);
	return 0;
}

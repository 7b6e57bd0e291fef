/* churn THREADS ROUNDS: each thread locks and unlocks one mutex, then allocates and frees a block, ROUNDS times.
 * It prints a digest of each thread's sizes and addresses. */
#include <inttypes.h>
#include <pthread.h>

#include "tests/workloads/churn.h"
#include "tests/workloads/workload.h"

struct worker {
	pthread_t thread;
	int tid;
	uint64_t digest;
};

static pthread_mutex_t churn_lock = PTHREAD_MUTEX_INITIALIZER;
static long rounds, total;

static void *work(void *argument)
{
	struct worker *worker = argument;

	worker->tid = workload_tid();
	for (long round = 0; round < rounds; round++) {
		void *block;

		pthread_mutex_lock(&churn_lock);
		total++;
		pthread_mutex_unlock(&churn_lock);
		block = malloc(churn_size(round));
		worker->digest = churn_digest(worker->digest, (uintptr_t)block);
		KEEP(block);
		free(block);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static struct worker workers[CHURN_MAX_THREADS];
	long threads = workload_number(argc, argv, 1, 4);

	rounds = workload_number(argc, argv, 2, 1000);
	if (threads > CHURN_MAX_THREADS)
		return 2;
	workload_ready();
	for (long i = 0; i < threads; i++)
		pthread_create(&workers[i].thread, NULL, work, &workers[i]);
	for (long i = 0; i < threads; i++)
		pthread_join(workers[i].thread, NULL);
	say("pid=%d\nmutex=%p\nthreads=%ld\nrounds=%ld", getpid(), (void *)&churn_lock, threads, rounds);
	for (long i = 0; i < threads; i++)
		say("tid%ld=%d\ndigest%ld=%" PRIu64, i, workers[i].tid, i, workers[i].digest);
	return total != threads * rounds;
}

/* Something for each zone to record, once it is let go. It blocks a thread on a mutex, allocates, maps and touches
 * memory, computes for a while in a function that stores to `tally`, and leaves a mark. */
#include <pthread.h>
#include <sys/mman.h>

#include "include/tracerd.h"
#include "tests/workloads/workload.h"

#define COMPUTE_NS 30000000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
volatile long tally;

NOINLINE static void add_to_tally(void)
{
	tally++;
}

static void *take_lock(void *result)
{
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
	return result;
}

static void block_a_thread(void)
{
	const volatile int *word = (const volatile int *)&lock;
	pthread_t thread;

	pthread_mutex_lock(&lock);
	if (pthread_create(&thread, NULL, take_lock, NULL) != 0)
		exit(1);
	while (*word < 2) /* it has found the lock taken */
		usleep(1000);
	usleep(50000);
	pthread_mutex_unlock(&lock);
	pthread_join(thread, NULL);
}

static uint64_t cpu_time_ns(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1000000000ULL + used.tv_nsec;
}

int main(void)
{
	workload_ready();
	block_a_thread();
	KEEP(malloc(4321));
	for (uint64_t end_ns = cpu_time_ns() + COMPUTE_NS; cpu_time_ns() < end_ns;) {
		char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (page == MAP_FAILED)
			return 1;
		*page = 1;
		for (int i = 0; i < 100000; i++)
			KEEP(i);
	}
	/* Long enough for a periodic reading of the counters, which needs no hook at the exit. */
	usleep(400000);
	add_to_tally();
	tracerd_mark("done");
	return 0;
}

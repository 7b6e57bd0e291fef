/* many_locks COUNT: two threads contend once for each of so many mutexes. They share one CPU, so that the holder has
 * only to yield for the other to block. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "tests/workloads/workload.h"

static pthread_mutex_t *locks;
static long count;
static atomic_long held = -1, wanted = -1;

static void *contend(void *unused)
{
	for (long i = 0; i < count; i++) {
		while (held < i)
			sched_yield();
		wanted = i;
		pthread_mutex_lock(&locks[i]);
		pthread_mutex_unlock(&locks[i]);
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t other;
	cpu_set_t one;

	count = workload_number(argc, argv, 1, 1000);
	locks = calloc(count, sizeof(*locks));
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	if (!locks || sched_setaffinity(0, sizeof(one), &one) < 0)
		return 1;
	workload_ready();
	pthread_create(&other, NULL, contend, NULL);
	for (long i = 0; i < count; i++) {
		pthread_mutex_lock(&locks[i]);
		held = i;
		while (wanted < i)
			sched_yield();
		pthread_mutex_unlock(&locks[i]);
	}
	pthread_join(other, NULL);
	workload_pause("done");
	return 0;
}

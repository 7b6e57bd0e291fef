/* Two threads wait for a mutex that main holds until it is told to go. Each then holds it until it is told to. */
#include <pthread.h>

#include "tests/workloads/workload.h"

static pthread_mutex_t baton = PTHREAD_MUTEX_INITIALIZER;

static void *take_turn(void *unused)
{
	pthread_mutex_lock(&baton);
	say("holder=%d", workload_tid());
	workload_pause("taken");
	pthread_mutex_unlock(&baton);
	return unused;
}

int main(void)
{
	pthread_t threads[2];

	pthread_mutex_lock(&baton);
	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, take_turn, NULL);
	workload_ready();
	pthread_mutex_unlock(&baton);
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	return 0;
}

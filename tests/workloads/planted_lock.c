/* planted_lock [healthy]: one thread sleeps while it holds hot_lock, which another wants; a third is busy with a lock
 * of its own. The healthy twin sleeps outside the lock, and each thread has its own. */
#include <pthread.h>
#include <semaphore.h>

#include "tests/workloads/workload.h"

#define ROUNDS 10
#define SLEEP_US 50000

pthread_mutex_t hot_lock = PTHREAD_MUTEX_INITIALIZER, busy_lock = PTHREAD_MUTEX_INITIALIZER,
		spare_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t held, passed;
static int healthy;
static uint64_t waited_ns, held_ns;

static NOINLINE void flush_slowly(void)
{
	pthread_mutex_lock(&hot_lock);
	uint64_t begin_ns = workload_now_ns();

	sem_post(&held);
	if (!healthy)
		clock_nanosleep(CLOCK_REALTIME, 0, &(struct timespec){.tv_nsec = SLEEP_US * 1000L}, NULL);
	held_ns += workload_now_ns() - begin_ns;
	pthread_mutex_unlock(&hot_lock);
	if (healthy)
		clock_nanosleep(CLOCK_REALTIME, 0, &(struct timespec){.tv_nsec = SLEEP_US * 1000L}, NULL);
	KEEP(0);
}

static void *holder(void *unused)
{
	say("holder=%d", workload_tid());
	for (int i = 0; i < ROUNDS; i++) {
		flush_slowly();
		sem_wait(&passed);
	}
	return unused;
}

static NOINLINE void serve_request(void)
{
	pthread_mutex_t *lock = healthy ? &spare_lock : &hot_lock;
	uint64_t begin_ns = workload_now_ns();

	pthread_mutex_lock(lock);
	waited_ns += workload_now_ns() - begin_ns;
	pthread_mutex_unlock(lock);
	KEEP(0);
}

static void *waiter(void *unused)
{
	say("waiter=%d", workload_tid());
	for (int i = 0; i < ROUNDS; i++) {
		sem_wait(&held);
		serve_request();
		sem_post(&passed);
	}
	return unused;
}

static void *busy(void *unused)
{
	for (int i = 0; i < 2000; i++) {
		pthread_mutex_lock(&busy_lock);
		pthread_mutex_unlock(&busy_lock);
	}
	return unused;
}

int main(int argc, char **argv)
{
	void *(*const routines[])(void *) = {holder, waiter, busy};
	pthread_t threads[3];

	(void)argv;
	healthy = argc > 1;
	sem_init(&held, 0, 0);
	sem_init(&passed, 0, 0);
	workload_ready();
	for (int i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, routines[i], NULL);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	say("waited_ns=%ju\nheld_ns=%ju\nrounds=%d", (uintmax_t)waited_ns, (uintmax_t)held_ns, ROUNDS);
	return 0;
}

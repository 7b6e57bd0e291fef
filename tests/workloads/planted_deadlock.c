/* planted_deadlock MODE
 *   cycle      three threads hold a ledger each and want the next; a fourth wants one too; main joins the first
 *   abandoned  a thread exits with a ledger, which another wants
 *   inversion  two threads take two ledgers in opposite orders, one after the other
 *   gated      the same, under a common outer lock
 *   timeout    two threads want each other's ledger, and give up
 *   idle       threads wait for a condition and for a lock whose holder reads its input */
#include <pthread.h>
#include <string.h>

#include "tests/workloads/workload.h"

pthread_mutex_t ledger_a = PTHREAD_MUTEX_INITIALIZER, ledger_b = PTHREAD_MUTEX_INITIALIZER,
		ledger_c = PTHREAD_MUTEX_INITIALIZER, gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t *const ledgers[] = {&ledger_a, &ledger_b, &ledger_c};
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t all_hold;
static int gated;

static NOINLINE void *transfer(void *number)
{
	long at = (long)number;

	say("thread%ld=%d", at, workload_tid());
	pthread_mutex_lock(ledgers[at]);
	pthread_barrier_wait(&all_hold);
	pthread_mutex_lock(ledgers[(at + 1) % 3]);
	return NULL;
}

static NOINLINE void *audit(void *unused)
{
	say("auditor=%d", workload_tid());
	pthread_mutex_lock(&ledger_b);
	pthread_mutex_unlock(&ledger_b);
	return unused;
}

static NOINLINE void *abandon(void *unused)
{
	say("owner=%d", workload_tid());
	pthread_mutex_lock(&ledger_b);
	return unused;
}

static NOINLINE void *take_both(void *number)
{
	long at = (long)number;

	if (gated)
		pthread_mutex_lock(&gate);
	pthread_mutex_lock(ledgers[at]);
	pthread_mutex_lock(ledgers[1 - at]);
	pthread_mutex_unlock(ledgers[1 - at]);
	pthread_mutex_unlock(ledgers[at]);
	if (gated)
		pthread_mutex_unlock(&gate);
	return NULL;
}

static NOINLINE void *try_for_a_while(void *number)
{
	long at = (long)number;
	struct timespec until;

	pthread_mutex_lock(ledgers[at]);
	pthread_barrier_wait(&all_hold);
	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_nsec = (until.tv_nsec + 200000000) % 1000000000;
	until.tv_sec += until.tv_nsec < 200000000;
	if (pthread_mutex_timedlock(ledgers[1 - at], &until) == 0)
		abort();
	pthread_barrier_wait(&all_hold);
	pthread_mutex_unlock(ledgers[at]);
	return NULL;
}

static NOINLINE void *idle(void *unused)
{
	pthread_mutex_lock(&gate);
	pthread_cond_wait(&never, &gate);
	return unused;
}

static pthread_t start(void *(*routine)(void *), long number)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, routine, (void *)number) != 0)
		abort();
	return thread;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "cycle";
	pthread_t first;

	gated = strcmp(mode, "gated") == 0;
	if (strcmp(mode, "cycle") == 0) {
		pthread_barrier_init(&all_hold, NULL, 4);
		first = start(transfer, 0);
		start(transfer, 1);
		start(transfer, 2);
		pthread_barrier_wait(&all_hold);
		start(audit, 0);
	} else if (strcmp(mode, "abandoned") == 0) {
		pthread_join(start(abandon, 0), NULL);
		first = start(audit, 0);
	} else if (strcmp(mode, "timeout") == 0) {
		pthread_barrier_init(&all_hold, NULL, 2);
		first = start(try_for_a_while, 0);
		try_for_a_while((void *)1);
	} else if (strcmp(mode, "idle") == 0) {
		pthread_mutex_lock(&ledger_b);
		start(idle, 0);
		first = start(audit, 0);
		workload_ready();
		pthread_mutex_unlock(&ledger_b);
	} else {
		pthread_join(start(take_both, 0), NULL);
		first = start(take_both, 1);
	}
	pthread_join(first, NULL);
	return 0;
}

/* Something for every viewer: two threads that fight over a lock whose holder sleeps, a leak among churn, and names
 * that would be markup or separators if an export let them. Usage: exhibit [ROUNDS] */
#include <pthread.h>
#include <sys/prctl.h>

#include "tests/workloads/workload.h"

#define LEAK_BYTES 1000
#define CHURN_BYTES 64

pthread_mutex_t till_lock = PTHREAD_MUTEX_INITIALIZER;
static long rounds;

NOINLINE static void forget_receipt(void)
{
	KEEP(malloc(LEAK_BYTES));
}

NOINLINE static void count_change(void)
{
	void *block = malloc(CHURN_BYTES);

	KEEP(block);
	free(block);
	KEEP(0);
}

NOINLINE void serve_customer(void) __asm__("\"</script><img src=x onerror=alert(1)>;a\"");

void serve_customer(void)
{
	pthread_mutex_lock(&till_lock);
	usleep(1000);
	pthread_mutex_unlock(&till_lock);
	forget_receipt();
	count_change();
	usleep(200);
	KEEP(0);
}

static void *cashier(void *name)
{
	prctl(PR_SET_NAME, name);
	for (long round = 0; round < rounds; round++)
		serve_customer();
	return NULL;
}

int main(int argc, char **argv)
{
	static char *const names[] = {"</script><b>x", "a;b\n\033[31m\xff"};
	pthread_t threads[2];

	rounds = workload_number(argc, argv, 1, 20);
	for (int i = 0; i < 2; i++)
		if (pthread_create(&threads[i], NULL, cashier, names[i]) != 0)
			return 1;
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	say("rounds=%ld\nleaked=%ld\nchurned=%ld", 2 * rounds, 2 * rounds * LEAK_BYTES, 2 * rounds * CHURN_BYTES);
	return 0;
}

/* bank [TRANSFERS]: the demo's program, in which four tellers each post that many transfers to a ledger. It has two
 * faults to find. The auditor sleeps while it holds the ledger's lock, and every receipt is leaked. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/workloads/workload.h"

#define TELLERS 4
#define DEFAULT_TRANSFERS 150

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static long balance, transfers;
static atomic_bool closed;

static NOINLINE void print_receipt(long amount)
{
	char *receipt = malloc(2048);

	snprintf(receipt, 2048, "received %ld", amount);
	KEEP(receipt);
}

static NOINLINE void post_transfer(long amount)
{
	pthread_mutex_lock(&ledger_lock);
	balance += amount;
	pthread_mutex_unlock(&ledger_lock);
	print_receipt(amount);
	KEEP(0);
}

static NOINLINE void audit_ledger(void)
{
	pthread_mutex_lock(&ledger_lock);
	usleep(20000);
	pthread_mutex_unlock(&ledger_lock);
	KEEP(0);
}

static void *teller(void *unused)
{
	pthread_setname_np(pthread_self(), "teller");
	for (long amount = 1; amount <= transfers; amount++) {
		post_transfer(amount);
		usleep(2000);
	}
	return unused;
}

static void *auditor(void *unused)
{
	pthread_setname_np(pthread_self(), "auditor");
	while (!closed) {
		audit_ledger();
		usleep(10000);
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t tellers[TELLERS], audit;

	transfers = workload_number(argc, argv, 1, DEFAULT_TRANSFERS);
	pthread_create(&audit, NULL, auditor, NULL);
	for (int i = 0; i < TELLERS; i++)
		pthread_create(&tellers[i], NULL, teller, NULL);
	for (int i = 0; i < TELLERS; i++)
		pthread_join(tellers[i], NULL);
	closed = 1;
	pthread_join(audit, NULL);
	say("bank: %ld transfers posted, balance %ld", TELLERS * transfers, balance);
	return 0;
}

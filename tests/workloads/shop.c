/* Usage: shop SECONDS
 * A small server whose workers each take an order every few milliseconds. Built with REGRESSED, it is the next release:
 * that sorts the whole catalog for each order while it holds the catalog's lock, and leaks a descriptor now and then.
 */
#include <fcntl.h>
#include <pthread.h>

#include "tests/workloads/workload.h"

#ifndef REGRESSED
#define REGRESSED 0
#endif
#define WORKERS 3
#define ORDER_EVERY_NS 8000000
#define ORDERS_PER_RECEIPT 8

static pthread_mutex_t catalog_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_filled = PTHREAD_COND_INITIALIZER;
static unsigned long orders_placed, orders_taken;
static int is_closing;

static uint64_t cpu_time_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* By the thread's own clock, so that it costs the same on any machine. */
#define COMPUTE(ns)                                                         \
	for (uint64_t until = cpu_time_ns() + (ns); cpu_time_ns() < until;) \
		for (unsigned i = 0; i < 100000; i++)                       \
	KEEP(i)

static NOINLINE void parse_order(void)
{
	COMPUTE(300000);
}

static NOINLINE void sort_catalog(void)
{
	COMPUTE(2000000);
}

static NOINLINE void look_up_price(void)
{
	pthread_mutex_lock(&catalog_lock);
	if (REGRESSED)
		sort_catalog();
	pthread_mutex_unlock(&catalog_lock);
	KEEP(0);
}

static NOINLINE void write_receipt(void)
{
	int fd = open("/dev/null", O_WRONLY);

	if (!REGRESSED)
		close(fd);
	KEEP(0);
}

/* 0 when there are no more. */
static NOINLINE unsigned long next_order(void)
{
	pthread_mutex_lock(&queue_lock);
	while (orders_taken == orders_placed && !is_closing)
		pthread_cond_wait(&queue_filled, &queue_lock);
	unsigned long order = is_closing ? 0 : ++orders_taken;

	pthread_mutex_unlock(&queue_lock);
	return order;
}

static NOINLINE void *serve(void *unused)
{
	for (unsigned long order; (order = next_order());) {
		parse_order();
		look_up_price();
		if (order % ORDERS_PER_RECEIPT == 0)
			write_receipt();
	}
	return unused;
}

static void place_orders(unsigned count, int closes)
{
	pthread_mutex_lock(&queue_lock);
	orders_placed += count;
	is_closing = closes;
	pthread_mutex_unlock(&queue_lock);
	pthread_cond_broadcast(&queue_filled);
}

int main(int argc, char **argv)
{
	pthread_t workers[WORKERS];

	for (int i = 0; i < WORKERS; i++)
		pthread_create(&workers[i], NULL, serve, NULL);
	for (uint64_t until = workload_now_ns() + workload_number(argc, argv, 1, 2) * 1000000000;
	     workload_now_ns() < until;) {
		place_orders(WORKERS, 0);
		nanosleep(&(struct timespec){.tv_nsec = ORDER_EVERY_NS}, NULL);
	}
	place_orders(0, 1);
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
	return 0;
}

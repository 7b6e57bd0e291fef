/* How fast one CPU is at each moment. A virtual CPU shares its core with other machines, and its speed jumps by far
 * more than a tracer costs. The gauge times a fixed piece of work that touches no memory, so no tracer changes it. */
#include <pthread.h>
#include <sched.h>
#include <time.h>

#include "tests/bench/bench.h"

#define PAUSE_NS (2 * NS_PER_MS)
/* The median of so many leaves out cold caches and interrupts. */
#define TIMINGS 3
#define STEPS 1500

struct gauge {
	pthread_t thread;
	pthread_mutex_t lock;
	struct speeds speeds;
	bool is_ending;
};

/* Independent operations fill the core, so they slow down most when its other thread is in use. */
static uint64_t time_the_work(void)
{
	uint64_t began_ns = clock_ns(CLOCK_MONOTONIC), a = 1, b = 2, c = 3, d = 4, e = 5, f = 6;

	for (uint64_t step = 0; step < STEPS; step++) {
		a += step, b ^= step, c += step, d ^= step, e += step, f ^= step;
		__asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f));
	}
	return clock_ns(CLOCK_MONOTONIC) - began_ns;
}

static void *watch(void *context)
{
	struct gauge *gauge = context;

	for (bool is_ending = false; !is_ending;) {
		struct samples timings;

		nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
		for (timings.count = 0; timings.count < TIMINGS;)
			sample_add(&timings, (double)time_the_work());
		pthread_mutex_lock(&gauge->lock);
		gauge->speeds.sum += 1 / median(&timings);
		gauge->speeds.count++;
		is_ending = gauge->is_ending;
		pthread_mutex_unlock(&gauge->lock);
	}
	return NULL;
}

static void gauge_end(void *context)
{
	struct gauge *gauge = context;

	pthread_mutex_lock(&gauge->lock);
	gauge->is_ending = true;
	pthread_mutex_unlock(&gauge->lock);
	pthread_join(gauge->thread, NULL);
	free(gauge);
}

struct gauge *gauge_start(int cpu)
{
	struct gauge *gauge = xcalloc(1, sizeof(*gauge));
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	pthread_mutex_init(&gauge->lock, NULL);
	assert_int_equal(pthread_create(&gauge->thread, NULL, watch, gauge), 0);
	assert_int_equal(pthread_setaffinity_np(gauge->thread, sizeof(only), &only), 0);
	return at_test_end(gauge_end, gauge);
}

struct speeds gauge_read(struct gauge *gauge)
{
	pthread_mutex_lock(&gauge->lock);
	struct speeds speeds = gauge->speeds;

	pthread_mutex_unlock(&gauge->lock);
	return speeds;
}

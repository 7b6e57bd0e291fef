/* How fast one CPU is at each moment. A virtual CPU shares its core with other machines, and its speed jumps by far
 * more than a tracer costs. The gauge times two fixed pieces of work, with warm caches and without a syscall, so no
 * tracer changes them. A neighbour that only computes slows the one most, and one that branches and loads the other. */
#include <pthread.h>
#include <sched.h>
#include <time.h>

#include "tests/bench/bench.h"

#define PAUSE_NS (2 * NS_PER_MS)
/* The median of so many leaves out cold caches and interrupts. */
#define TIMINGS 3
#define ROUNDS 100
#define DOCUMENT "{\"a\": [1, 2.5, \"x\\u00e9\", true], \"b\": {\"c\": null, \"d\": 1e9}}"

struct gauge {
	pthread_t thread;
	pthread_mutex_t lock;
	struct speeds speeds;
	bool is_ending;
};

/* Independent operations fill the core, so they slow down most when its other thread is in use. A short loop would be
 * bound by its branch, to a degree that depends on where the linker puts it. */
static void fill_the_core(void)
{
	uint64_t a = 1, b = 2, c = 3, d = 4, e = 5, f = 6;

	for (uint64_t round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 16
		for (int i = 0; i < 16; i++) {
			a += round, b ^= round, c += round, d ^= round, e += round, f ^= round;
			__asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f));
		}
	}
}

static void run_ordinary_code(void)
{
	json_t *document = json_loads(DOCUMENT, 0, NULL);

	free(json_dumps(document, JSON_SORT_KEYS | JSON_INDENT(1)));
	json_decref(document);
}

static double speed_of(void (*work)(void))
{
	struct samples timings;

	for (timings.count = 0; timings.count < TIMINGS;) {
		uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);

		work();
		sample_add(&timings, (double)(clock_ns(CLOCK_MONOTONIC) - began_ns));
	}
	return 1 / median(&timings);
}

static void *watch(void *context)
{
	struct gauge *gauge = context;

	for (bool is_ending = false; !is_ending;) {
		nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
		double arithmetic = speed_of(fill_the_core), code = speed_of(run_ordinary_code);

		pthread_mutex_lock(&gauge->lock);
		gauge->speeds.sum[SPEED_OF_ARITHMETIC] += arithmetic;
		gauge->speeds.sum[SPEED_OF_CODE] += code;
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

/* Makes far more calls than a capture can afford, and logs how many it has made by when.
 *	many_calls flat      one thread that never waits
 *	many_calls spaced    likewise, with far more work between two calls than a probe costs
 *	many_calls paced     one thread that makes a batch each millisecond, and catches up if it is late
 *	many_calls threads   a fast thread, a slower one and a paced one, each with an allocating function of its own
 *	many_calls crowded   eight threads on one CPU, each of which gives way to the next after a step
 * It runs while it is "ready", and when it is let go it prints the log as lines of JSON. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "tests/workloads/workload.h"

#define PERIOD_NS 1000000
#define STEPS_A_PERIOD 300
#define STEPS_A_SYSCALL 4
#define LOG_PERIOD_US 20000
#define LOG_MAX 60000
#define MAKERS 8
#define MIXED (-1)

enum counter {
	PARSE,
	LOOKUP,
	REPLY,
	LOCKS,
	SYSCALLS,
	COUNTERS
};

struct maker {
	_Alignas(128) atomic_ulong counts[COUNTERS];
	pthread_mutex_t mutex;
	int stack;     /* a counter, or MIXED */
	unsigned work; /* between two steps */
	bool is_paced, gives_way;
};

static struct maker makers[MAKERS];
static atomic_bool stopping;
static struct {
	uint64_t time_ns, counts[COUNTERS];
} history[LOG_MAX];
static size_t logged;

#define ALLOCATOR(name, size)               \
	static NOINLINE void name(void)     \
	{                                   \
		void *block = malloc(size); \
                                            \
		KEEP(block);                \
		free(block);                \
		KEEP(0);                    \
	}
ALLOCATOR(parse, 32)
ALLOCATOR(lookup, 200)
ALLOCATOR(reply, 64)

static void count(struct maker *maker, enum counter counter)
{
	atomic_store_explicit(&maker->counts[counter],
			      atomic_load_explicit(&maker->counts[counter], memory_order_relaxed) + 1,
			      memory_order_relaxed);
}

static void step(struct maker *maker, uint64_t number)
{
	static const enum counter mix[] = {PARSE, LOOKUP, PARSE, REPLY, PARSE, LOOKUP, PARSE, REPLY, PARSE, LOOKUP};
	static void (*const allocators[])(void) = {[PARSE] = parse, [LOOKUP] = lookup, [REPLY] = reply};
	enum counter stack = maker->stack == MIXED ? mix[number % 10] : (enum counter)maker->stack;

	allocators[stack]();
	count(maker, stack);
	pthread_mutex_lock(&maker->mutex);
	count(maker, LOCKS);
	pthread_mutex_unlock(&maker->mutex);
	if (number % STEPS_A_SYSCALL == 0) {
		syscall(SYS_getppid);
		count(maker, SYSCALLS);
	}
	for (uint64_t i = 0, hash = number; i < maker->work; i++) {
		hash = hash * 6364136223846793005 + 1;
		KEEP(hash);
	}
}

static NOINLINE void *make_calls(void *argument)
{
	struct maker *maker = argument;
	uint64_t due_ns = workload_now_ns();

	for (uint64_t number = 0; !stopping; number++) {
		step(maker, number);
		if (maker->gives_way)
			sched_yield();
		if (!maker->is_paced || number % STEPS_A_PERIOD != 0)
			continue;
		due_ns += PERIOD_NS;
		clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME,
				&(struct timespec){.tv_sec = due_ns / 1000000000, .tv_nsec = due_ns % 1000000000},
				NULL);
	}
	return NULL;
}

static void *keep_log(void *unused)
{
	for (bool is_last = false; !is_last && logged < LOG_MAX; logged++) {
		is_last = stopping;
		history[logged].time_ns = workload_now_ns();
		for (int i = 0; i < MAKERS * COUNTERS; i++)
			history[logged].counts[i % COUNTERS] += makers[i / COUNTERS].counts[i % COUNTERS];
		usleep(LOG_PERIOD_US);
	}
	return unused;
}

static void keep_to_this_cpu(void)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(sched_getcpu(), &only);
	if (sched_setaffinity(0, sizeof(only), &only) < 0)
		abort();
}

int main(int argc, char **argv)
{
	const char *shape = argc > 1 ? argv[1] : "flat";
	pthread_t threads[MAKERS + 1];
	int maker_count = 1;

	makers[0] = (struct maker){.stack = MIXED};
	if (strcmp(shape, "spaced") == 0)
		makers[0].work = 20000;
	if (strcmp(shape, "paced") == 0)
		makers[0] = (struct maker){.stack = MIXED, .work = 1200, .is_paced = true};
	if (strcmp(shape, "threads") == 0) {
		makers[0] = (struct maker){.stack = PARSE, .work = 400};
		makers[1] = (struct maker){.stack = LOOKUP, .work = 1600};
		makers[2] = (struct maker){.stack = REPLY, .is_paced = true};
		maker_count = 3;
	}
	if (strcmp(shape, "crowded") == 0) {
		for (maker_count = 0; maker_count < MAKERS; maker_count++)
			makers[maker_count] = (struct maker){.stack = MIXED, .work = 2000, .gives_way = true};
		keep_to_this_cpu();
	}
	for (int i = 0; i < maker_count; i++)
		pthread_create(&threads[i], NULL, make_calls, &makers[i]);
	pthread_create(&threads[maker_count], NULL, keep_log, NULL);
	workload_ready();
	stopping = true;
	for (int i = 0; i <= maker_count; i++)
		pthread_join(threads[i], NULL);
	for (size_t i = 0; i < logged; i++) {
		const uint64_t *counts = history[i].counts;

		say("{\"time_ns\":%lu,\"parse\":%lu,\"lookup\":%lu,\"reply\":%lu,\"locks\":%lu,\"syscalls\":%lu}",
		    history[i].time_ns, counts[PARSE], counts[LOOKUP], counts[REPLY], counts[LOCKS], counts[SYSCALLS]);
	}
	return 0;
}

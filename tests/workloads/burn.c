/* burn MS: uses that much CPU time, three quarters of it in hot() and the rest in warm(). */
#include "tests/workloads/workload.h"

/* A virtual CPU that its host has taken away gets no ticks, yet its thread's clock may run on. */
#define LONGEST_ROUND_NS 2000000

static uint64_t ran_ns;

static uint64_t cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline __attribute__((always_inline)) void spin(uint64_t ns)
{
	for (uint64_t now, last = cpu_ns(), end = ran_ns + ns; ran_ns < end; last = now) {
		for (int i = 0; i < 200000; i++)
			KEEP(i);
		now = cpu_ns();
		ran_ns += now - last < LONGEST_ROUND_NS ? now - last : LONGEST_ROUND_NS;
	}
}

NOINLINE static void hot(uint64_t ns)
{
	spin(3 * ns);
}

NOINLINE static void warm(uint64_t ns)
{
	spin(ns);
}

NOINLINE static void work(uint64_t ns)
{
	hot(ns / 4);
	warm(ns / 4);
	KEEP(0);
}

int main(int argc, char **argv)
{
	workload_ready();
	work(workload_number(argc, argv, 1, 400) * 1000000);
	say("ran_ns=%llu\ncpu_ns=%llu", (unsigned long long)ran_ns, (unsigned long long)cpu_ns());
	return 0;
}

/* The time that tracing adds to one operation: a lock, an allocation, a syscall, a context switch. */
#include "tests/bench/bench.h"

static struct contender on_two_threads(struct contender contender)
{
	contender.threads = 2;
	return contender;
}

static struct contender with_stacks(struct contender contender)
{
	contender.stacks = true;
	return contender;
}

/* `stacked` may be NULL. */
static void contest_of_calls(const struct job *job, double times_cheaper, struct contender *stacked,
			     struct contender *in_process)
{
	struct contender none = untraced("untraced"), none_2 = on_two_threads(untraced("untraced, 2 threads"));
	struct contender floor = with_floor("floor"), floor_2 = on_two_threads(with_floor("floor, 2 threads"));
	struct contender ours = with_tracerd("tracerd"), ours_2 = on_two_threads(with_tracerd("tracerd, 2 threads"));
	struct contender perf = with_perf("perf"), perf_sites = with_perf_at_our_sites("perf, given our sites");
	struct contender bpftrace = with_bpftrace(job), safe = with_tracerd("tracerd, no return probes");

	safe.without_return_probes = true;
	CONTEST(job, &none, &floor, &ours, &safe, &perf, &perf_sites, &none_2, &floor_2, &ours_2, &bpftrace, in_process,
		stacked);
	struct samples cost = added_ns(&ours, &none), floor_cost = added_ns(&floor, &none);
	double best_peer = ratio(added_ns(&perf, &none), cost);

	goal_at_most(fmt("%s: by default / with return probes", job->operation), ratio(added_ns(&safe, &none), cost),
		     1.25, "x");
	goal_at_least(fmt("%s: perf / tracerd by default", job->operation),
		      ratio(added_ns(&perf, &none), added_ns(&safe, &none)), 3, "x");
	if (!bpftrace.skipped)
		best_peer = MIN(best_peer, ratio(added_ns(&bpftrace, &none), cost));
	goal_at_most(fmt("%s: tracerd / floor", job->operation), ratio(cost, floor_cost), 1.2, "x");
	goal_at_least(fmt("%s: best attaching peer / tracerd (/ floor: %.1f)", job->operation,
			  ratio(added_ns(&perf, &none), floor_cost)),
		      best_peer, times_cheaper, "x");
	goal_at_most(fmt("%s: tracerd / perf at our sites", job->operation), ratio(cost, added_ns(&perf_sites, &none)),
		     1, "x");
	goal_at_most(fmt("%s: 2 threads / 1 (the floor's is %.2f)", job->operation,
			 ratio(added_ns(&floor_2, &none_2), floor_cost)),
		     ratio(added_ns(&ours_2, &none_2), cost), 1.15, "x");
	if (!stacked)
		return;
	cost = added_ns(stacked, &ours);
	goal_at_most("a 16-frame stack on an allocation", median(&cost) / NS_PER_US, 1.5, "us");
}

void bench_locks(void **state)
{
	static const struct job job = {
		.name = "lock",
		.operation = "lock + unlock",
		.threads = 1,
		.zones = "pthread",
		.types = {EV_BEFORE_PTHREAD_MUTEX_LOCK, EV_AFTER_PTHREAD_MUTEX_LOCK, EV_BEFORE_PTHREAD_MUTEX_UNLOCK,
			  EV_AFTER_PTHREAD_MUTEX_UNLOCK},
		.probes = {{"pthread_mutex_lock", true}, {"pthread_mutex_unlock", true}},
	};
	struct contender uftrace = with_uftrace();

	contest_of_calls(&job, 8, NULL, &uftrace);
}

void bench_heap(void **state)
{
	static const struct job job = {
		.name = "heap",
		.operation = "malloc + free",
		.threads = 1,
		.zones = "heap",
		.types = {EV_BEFORE_MALLOC, EV_AFTER_MALLOC, EV_BEFORE_FREE, EV_AFTER_FREE},
		.probes = {{"malloc", true}, {"free", false}},
	};
	struct contender stacked = with_stacks(with_tracerd("tracerd, 16-frame stacks")), heaptrack = with_heaptrack();

	contest_of_calls(&job, 4, &stacked, &heaptrack);
}

void bench_syscalls(void **state)
{
	static const struct job job = {
		.name = "syscall",
		.operation = "getppid",
		.threads = 1,
		.zones = "syscall",
		.types = {EV_SYSCALL_ENTRY, EV_SYSCALL_EXIT},
	};
	struct contender none = untraced("untraced"), floor = with_floor("floor"), ours = with_tracerd("tracerd");
	struct contender elsewhere = with_tracerd_elsewhere("tracerd, on another process");
	struct contender perf = with_perf("perf"), bpftrace = with_bpftrace(&job), strace = with_strace();

	CONTEST(&job, &none, &floor, &elsewhere, &ours, &perf, &bpftrace, &strace);
	goal_at_most(fmt("a traced syscall: tracerd / perf (the floor's is %.2f)",
			 ratio(added_ns(&floor, &none), added_ns(&perf, &none))),
		     ratio(added_ns(&ours, &none), added_ns(&perf, &none)), 0.3, "x");
	goal_at_most("a syscall of an untraced process: tracerd / floor",
		     ratio(added_ns(&elsewhere, &none), added_ns(&floor, &none)), 1.1, "x");
}

void bench_switches(void **state)
{
	static const struct job job = {
		.name = "switch",
		.operation = "a hand-over between two threads",
		.threads = 2,
		.zones = "sched,lockwait",
		.types = {EV_SWITCH_OUT, EV_SWITCH_IN},
	};
	struct contender none = untraced("untraced");
	struct contender ours = with_tracerd("tracerd"), ours_stacks = with_stacks(with_tracerd("tracerd, stacks"));
	struct contender perf = with_perf("perf"), perf_stacks = with_stacks(with_perf("perf --call-graph dwarf"));

	CONTEST(&job, &none, &ours, &perf, &ours_stacks, &perf_stacks);
	puts("  perf has the events of `perf sched record`, for this one process instead of the whole machine.");
	goal_at_most("ping-pong: tracerd / perf", ratio(added_ns(&ours, &none), added_ns(&perf, &none)), 1, "x");
	goal_at_most("ping-pong with stacks: tracerd / perf",
		     ratio(added_ns(&ours_stacks, &none), added_ns(&perf_stacks, &none)), 0.5, "x");
}

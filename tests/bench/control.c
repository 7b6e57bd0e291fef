/* How quick the daemon is, and what it holds while idle. */
#include <time.h>

#include "tests/bench/bench.h"

static double seconds_for(const char *const *command)
{
	uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);

	run_ok(command);
	return seconds_since(began_ns);
}

void bench_control(void **state)
{
	struct process *daemon = daemon_start();
	const char *pid = fmt("%d", loaded_memcached().server->process->pid);
	struct samples start = {0}, stop = {0};

	for (unsigned round = 0; round < scaled_rounds(5); round++) {
		sample_add(&start, seconds_for(ARGV(TRACECTL, "start", pid)));
		pass_time(100);
		sample_add(&stop, seconds_for(ARGV(TRACECTL, "stop", pid)));
		WAIT_UNTIL(children_of(daemon->pid, NULL, 0) == 0);
	}
	goal_at_most("start, on loaded memcached", median(&start), 0.5, "s");
	goal_at_most("stop", median(&stop), 0.5, "s");
	goal_at_most("an idle daemon: memory", resident_mb(daemon->pid), 10, "MB");
	goal_at_most("an idle daemon: BPF and perf descriptors",
		     count_lines(shell("ls -l /proc/%d/fd | grep -E 'anon_inode:.?(bpf|perf)'", daemon->pid)->out), 0,
		     "");
}

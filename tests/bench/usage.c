/* What another process has used. */
#include <time.h>

#include "tests/bench/bench.h"

uint64_t cpu_time_ns(pid_t pid)
{
	clockid_t clock;

	check(clock_getcpuclockid(pid, &clock) == 0, "process %d is gone", pid);
	return clock_ns(clock);
}

double resident_mb(pid_t pid)
{
	char *rest = file_text(fmt("/proc/%d/smaps", pid));
	bool is_bpf = false;
	double kib = 0;

	/* A mapping's first line comes just before its Size. */
	for (const char *line, *previous = ""; (line = strsep(&rest, "\n")); previous = line) {
		if (starts_with(line, "Size:"))
			is_bpf = strstr(previous, "bpf-map");
		else if (starts_with(line, "Rss:") && !is_bpf)
			kib += strtod(line + strlen("Rss:"), NULL);
	}
	return kib / KIB;
}

pid_t worker_of(const struct process *daemon)
{
	pid_t worker;

	/* That of an earlier capture may still be removing its probes. */
	WAIT_UNTIL(children_of(daemon->pid, &worker, 1) == 1);
	return worker;
}

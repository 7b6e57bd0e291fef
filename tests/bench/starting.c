/* What a capture takes before it records anything: time to start, and memory. */
#include <time.h>

#include "tests/bench/bench.h"

#define STARTS 7
#define CAPTURES 16

/* By the capture's own clock. */
static uint64_t first_sample_ns(const char *path)
{
	ENTRY_FOREACH(entry, capture_open(path))
		if (entry->type == EV_CPU_SAMPLE)
			return summary_of(path)->info.monotonic_ns + entry->time_ns;
	live_fail("%s has no sample", path);
}

static void print_seconds(const char *what, const struct samples *seconds)
{
	printf("  %-34s %.3f s, with a spread of %.0f%%\n", what, median(seconds), 100 * spread(seconds));
}

/* The target keeps one CPU busy, so it is sampled at the first tick and the start has to share the machine. */
void bench_first_sample(void **state)
{
	struct process *daemon = daemon_start(), *target = puppet_start(NULL);
	struct samples first = {0}, returned = {0}, cpu = {0};

	order(target, "spin-syscalls");
	for (unsigned round = 0; round < scaled_rounds(STARTS); round++) {
		const char *dir = fmt("capture-%u", round);
		uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);

		attach(dir, NULL, target->pid);
		sample_add(&returned, seconds_since(began_ns));
		sample_add(&cpu, (double)cpu_time_ns(worker_of(daemon)) / NS_PER_SEC);
		pass_time(100);
		detach(dir);
		WAIT_UNTIL(children_of(daemon->pid, NULL, 0) == 0);
		sample_add(&first, (double)(first_sample_ns(dir) - began_ns) / NS_PER_SEC);
	}
	printf("From the call of `tracectl start` on a busy process, the median of %u:\n", first.count);
	print_seconds("to the first sample", &first);
	print_seconds("to its return", &returned);
	print_seconds("the worker's CPU time until then", &cpu);
	goal_at_most("from start to the first sample", median(&first), 0.25, "s");
}

static uint64_t number_after(const char *text, const char *key)
{
	const char *at = strstr(fmt("\n%s", text), fmt("\n%s", key));

	check(at, "%s is missing from:\n%s", key, text);
	return strtoull(at + 1 + strlen(key), NULL, 10);
}

/* Each process has its share of a page that several map. */
static uint64_t mapped_file_bytes(pid_t pid)
{
	return number_after(file_text(fmt("/proc/%d/smaps_rollup", pid)), "Pss_File:") * KIB;
}

/* A worker's short-lived children share its memory. */
static uint64_t all_mapped_file_bytes(pid_t daemon_pid)
{
	pid_t workers[CAPTURES];
	uint64_t bytes = mapped_file_bytes(daemon_pid);

	assert_int_equal(children_of(daemon_pid, workers, CAPTURES), CAPTURES);
	for (size_t i = 0; i < CAPTURES; i++)
		bytes += mapped_file_bytes(workers[i]);
	return bytes;
}

/* A cgroup is charged for the kernel's memory too: rings, maps, programs, page tables. Its page cache is left out, and
 * the files that are mapped are added, whoever was charged for them. */
static double used_mb(const struct cgroup *group, pid_t daemon_pid)
{
	uint64_t all = strtoull(
		file_text(fmt("%s/memory.%s", group->path, group->is_v2 ? "current" : "usage_in_bytes")), NULL, 10);
	uint64_t cache =
		number_after(file_text(fmt("%s/memory.stat", group->path)), group->is_v2 ? "file " : "total_cache ");

	return (double)(all - cache + all_mapped_file_bytes(daemon_pid)) / MIB;
}

/* Default captures of idle servers, and last of two loaded ones. */
void bench_many_captures(void **state)
{
	const struct cgroup *group = cgroup_new("memory");
	struct process *daemon = daemon_start();
	struct samples used = {0};
	uint64_t lost = 0;

	cgroup_add(group, daemon->pid);
	for (unsigned i = 0; i < CAPTURES - 2; i++)
		attach(fmt("capture-%u", i), NULL, memcached_start(NULL)->process->pid);
	attach(fmt("capture-%u", CAPTURES - 2), NULL, loaded_memcached().server->process->pid);
	attach(fmt("capture-%u", CAPTURES - 1), NULL, loaded_redis().server->process->pid);
	for (unsigned round = 0; round < scaled_rounds(5); round++) {
		pass_time(scaled_ms(600));
		sample_add(&used, used_mb(group, daemon->pid));
	}
	for (unsigned i = 0; i < CAPTURES; i++) {
		detach(fmt("capture-%u", i));
		const struct trace_summary *summary = summary_of(fmt("capture-%u", i));

		if (summary->lost)
			printf("%s: %s", summary->info.target, warnings_of(summary));
		lost += summary->lost;
	}
	printf("%d default captures: %.0f MB, the median of %u readings with a spread of %.1f%%\n", CAPTURES,
	       median(&used), used.count, 100 * spread(&used));
	goal_at_most("16 captures at once: memory, with the kernel's", median(&used), 400, "MB");
	goal_at_most("16 captures at once: lost events", (double)lost, 0, "");
}

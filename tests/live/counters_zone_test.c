/* The counters zone, against what the workload knows of itself and what the kernel's files say. */
#include <sys/stat.h>

#include "lib/base/map.h"
#include "tests/harness/cgroups.h"
#include "tests/harness/puppet.h"

struct readings {
	unsigned count;
	union event_args first, last;
};

/* The entries of that type whose first argument is `id`, or whose thread is. */
static struct readings readings_of(enum event_type type, uint64_t id)
{
	struct readings readings = {};

	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->type != type || (type == EV_THREAD_COUNTERS ? entry->tid : entry->arg[0]) != id)
			continue;
		if (readings.count++ == 0)
			readings.first = entry->as;
		readings.last = entry->as;
	}
	check(readings.count, "no entry of type %d is about %d", type, (int)id);
	return readings;
}

static uint64_t number_from(const char *command)
{
	return strtoull(shell_ok("%s", command)->out, NULL, 10);
}

static void check_resources(const char *const *command, uint64_t threads)
{
	struct process *workload = workload_start(command);

	attach("capture", ARGV("--zones", "counters"), workload->pid);
	workload_go(workload);
	process_expect(workload, "spent");
	detach("capture");

	const char *proc = fmt("/proc/$(ls /proc/%d/task | sort -n | tail -1)", workload->pid);
	struct readings seen = readings_of(EV_PROCESS_RESOURCES, workload->pid);
	const struct args_of_PROCESS_RESOURCES *first = &seen.first.PROCESS_RESOURCES;
	const struct args_of_PROCESS_RESOURCES *last = &seen.last.PROCESS_RESOURCES;

	assert_int_equal(last->descriptors, number_from(fmt("ls %s/fd | wc -l", proc)));
	assert_int_equal(last->mappings, number_from(fmt("grep -vc vsyscall %s/maps", proc)));
	assert_int_equal(last->mapped, number_from(fmt("awk '/^VmSize/ {print $2}' %s/status", proc)) * KIB);
	assert_int_equal(last->file, number_from(fmt("awk '/^RssFile/ {print $2}' %s/status", proc)) * KIB);
	process_wait_ok(workload);
	assert_int_equal(last->descriptors - first->descriptors, truth(workload, "descriptors"));
	assert_int_equal(last->descriptor_limit, 777);
	assert_int_equal(last->threads, threads);
	assert_in_range(last->anonymous - first->anonymous, truth(workload, "private"),
			truth(workload, "private") + 4 * MIB);
	assert_in_range(last->shared, truth(workload, "shared") - MIB / 2, truth(workload, "shared") + MIB / 2);
}

static void resources_are_read_at_the_start_and_the_end(void **state)
{
	check_resources(ARGV(WORKLOAD("spender"), "3"), 4);
}

static void a_process_whose_first_thread_has_exited_is_read(void **state)
{
	check_resources(ARGV(WORKLOAD("spender"), "2", "leaderless"), 3);
}

static void a_command_has_its_totals_at_its_exit(void **state)
{
	struct process *workload = record_launched("capture", NULL, ARGV(WORKLOAD("spender")));
	uint32_t pid = 0;

	ENTRY_FOREACH(entry, capture_open("capture"))
		if (entry->type == EV_PROGRAM_START && !pid)
			pid = entry->as.PROGRAM_START.pid;

	struct args_of_PROCESS_COUNTERS total = readings_of(EV_PROCESS_COUNTERS, pid).last.PROCESS_COUNTERS;
	struct args_of_THREAD_COUNTERS helper =
		readings_of(EV_THREAD_COUNTERS, truth(workload, "helper")).last.THREAD_COUNTERS;
	uint64_t slack_ns = 30 * NS_PER_MS * time_scale();

	assert_in_range(total.user + total.system, truth(workload, "cpu_ns"), truth(workload, "cpu_ns") + slack_ns);
	assert_in_range(helper.cpu_time, truth(workload, "helper_ns"), truth(workload, "helper_ns") + slack_ns);
	assert_true(total.user >= helper.cpu_time / 2);
	assert_in_range(total.minor_faults, truth(workload, "faults"), truth(workload, "faults") + 100);
	assert_int_equal(helper.read, truth(workload, "read"));
	assert_in_range(total.read, helper.read, helper.read + 64 * KIB);
	assert_true(total.run_delay >= helper.run_delay);
}

static void a_thread_that_does_not_run_is_read_once(void **state)
{
	const unsigned idle = 2000;
	struct process *workload = workload_start(ARGV(WORKLOAD("spender"), fmt("%u", idle)));

	WAIT_UNTIL(shell("grep -q '^State:.R' /proc/%d/task/*/status", workload->pid)->status != 0);
	attach("capture", ARGV("--zones", "counters"), workload->pid);
	WAIT_UNTIL(summary_of("capture")->counts[EV_PROCESS_COUNTERS] >= 2);
	detach("capture");
	assert_int_equal(assert_lossless("capture")->counts[EV_THREAD_COUNTERS], idle + 1);
}

static void many_processes_are_all_read(void **state)
{
	const unsigned children = 50;
	struct process *bystander = workload_start(ARGV(WORKLOAD("spender")));
	struct process *shell = workload_start(
		ARGV("sh", "-c",
		     fmt("echo ready; read x; for i in $(seq %u); do sleep 600 & done; echo all; wait", children)));
	_cleanup_(map_free) struct map pids = MAP_OF(bool);

	attach("capture", ARGV("--zones", "counters"), shell->pid);
	process_send(shell, "\n");
	process_expect(shell, "all");
	detach("capture");
	ENTRY_FOREACH(entry, capture_open("capture"))
		if (entry->type == EV_PROCESS_RESOURCES)
			map_put(&pids, entry->as.PROCESS_RESOURCES.pid, NULL);
	assert_in_range(pids.count, children + 1, children + 2); /* seq may have been seen too */
	assert_null(map_get(&pids, bystander->pid));
}

static void remove_directory(void *path)
{
	rmdir(path);
}

static const struct cgroup *cgroup_below(const struct cgroup *parent)
{
	struct cgroup *child = at_test_end(free, xcalloc(1, sizeof(*child)));

	*child = *parent;
	child->path = at_test_end(remove_directory, fmt("%s/inner", parent->path));
	assert_int_equal(mkdir(child->path, 0755), 0);
	return child;
}

static const char *path_of_cgroup(enum event_type type, uint64_t id)
{
	const char *path = "";

	ENTRY_FOREACH(entry, capture_open("capture"))
		if (entry->type == type && entry->arg[0] == id)
			path = entry_text(entry, 0);
	return path;
}

static void a_quota_on_an_ancestor_is_found(void **state)
{
	const struct cgroup *outer = cgroup_new("cpu"), *inner = cgroup_below(outer);
	struct process *workload = workload_start(ARGV(WORKLOAD("burn"), "60"));

	cgroup_limit_cpu(outer, 5000, 50000);
	cgroup_add(inner, workload->pid);
	attach("capture", ARGV("--zones", "counters"), workload->pid);
	workload_go(workload);
	process_wait_ok(workload);
	detach("capture");

	uint64_t id = readings_of(EV_PROCESS_RESOURCES, workload->pid).last.PROCESS_RESOURCES.cpu_cgroup;
	struct readings seen = readings_of(EV_CGROUP_CPU, id);
	const struct args_of_CGROUP_CPU *cpu = &seen.last.CGROUP_CPU;

	assert_string_equal(basename(path_of_cgroup(EV_CGROUP_CPU, id)), outer->name);
	assert_int_equal(cpu->quota, 5 * NS_PER_MS);
	assert_int_equal(cpu->period, 50 * NS_PER_MS);
	assert_in_range(cpu->throttled_periods, 2, cpu->periods);
	assert_in_range(cpu->throttled, 20 * NS_PER_MS, 2 * cpu->periods * cpu->period);
}

static void a_memory_limit_is_found_after_a_move(void **state)
{
	const struct cgroup *outer = cgroup_new("memory"), *inner = cgroup_below(outer);
	struct process *workload = workload_start(ARGV(WORKLOAD("spender")));

	cgroup_limit_memory(outer, 256 * MIB);
	attach("capture", ARGV("--zones", "counters"), workload->pid);
	cgroup_add(inner, workload->pid);
	workload_go(workload);
	process_expect(workload, "spent");
	detach("capture");
	process_wait_ok(workload);

	uint64_t id = readings_of(EV_PROCESS_RESOURCES, workload->pid).last.PROCESS_RESOURCES.memory_cgroup;
	struct args_of_CGROUP_MEMORY memory = readings_of(EV_CGROUP_MEMORY, id).last.CGROUP_MEMORY;

	assert_string_equal(basename(path_of_cgroup(EV_CGROUP_MEMORY, id)), outer->name);
	assert_int_equal(memory.limit, 256 * MIB);
	assert_in_range(memory.used, truth(workload, "private"), 128 * MIB);
}

LIVE_MAIN(LIVE_TEST(resources_are_read_at_the_start_and_the_end),
	  LIVE_TEST(a_process_whose_first_thread_has_exited_is_read), LIVE_TEST(a_command_has_its_totals_at_its_exit),
	  LIVE_TEST(a_thread_that_does_not_run_is_read_once), LIVE_TEST(many_processes_are_all_read),
	  LIVE_TEST(a_quota_on_an_ancestor_is_found), LIVE_TEST(a_memory_limit_is_found_after_a_move))

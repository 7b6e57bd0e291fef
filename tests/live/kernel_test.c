/* Where kernels differ, or do what a tracer does not expect. */
#include <bpf/bpf.h>

#include "tests/harness/loaded_programs.h"

#define STRANGER_FAULTS 10000

static void workers_of_io_uring_are_threads_of_the_capture(void **state)
{
	struct process *reads = record_attached("capture", ARGV("--zones", "sched,lockwait", "--stacks", "sched"),
						ARGV(WORKLOAD("ring_reads"), "200"));
	uint64_t starts = 0, switches = 0;

	if (!truth(reads, "allowed"))
		live_skip("this kernel does not allow io_uring");
	assert_lossless("capture");
	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->tid != truth(reads, "worker"))
			continue;
		starts += entry->type == EV_THREAD_START;
		switches += entry->type == EV_SWITCH_OUT;
		check(entry->type != EV_SWITCH_OUT || !entry->stack, "a worker of the kernel's has a user stack");
	}
	assert_int_equal(starts, 1);
	assert_true(truth(reads, "switches") > 0);
	assert_true(switches >= truth(reads, "switches"));
}

static void close_descriptor(void *fd)
{
	close((int)(intptr_t)fd);
}

/* Up to Linux 6.13 the tracepoints of the mmap lock also work out a cgroup's path, whatever the program does. */
static void page_faults_of_a_stranger_run_no_hook(void **state)
{
	require_guest();
	struct process *daemon = daemon_start(), *target = workload_start(ARGV(WORKLOAD("getppid_loop"), "1"));
	struct process *stranger = workload_start(ARGV(WORKLOAD("fresh_pages"), fmt("%d", STRANGER_FAULTS)));
	int statistics = bpf_enable_stats(BPF_STATS_RUN_TIME);

	check(statistics >= 0, "cannot count the runs of BPF programs: %m");
	at_test_end(close_descriptor, (void *)(intptr_t)statistics);
	attach("capture", ARGV("--zones", "lockwait"), target->pid);
	uint64_t before = worker_program_counts(daemon, "images_").runs;
	workload_go(stranger);
	process_expect(stranger, "touched");
	uint64_t runs = worker_program_counts(daemon, "images_").runs - before;

	/* The shell that counts has some of its own. */
	check(runs > 0 && runs < STRANGER_FAULTS / 4, "%d page faults ran %lu programs", STRANGER_FAULTS, runs);
}

static void set_online(void *online)
{
	file_write("/sys/devices/system/cpu/cpu1/online", online);
}

static bool has_task_storage(void)
{
	for (uint32_t id = 0; bpf_map_get_next_id(id, &id) == 0;) {
		_close_ int fd = bpf_map_get_fd_by_id(id);
		struct bpf_map_info info = {0};
		uint32_t size = sizeof(info);

		if (fd >= 0 && bpf_obj_get_info_by_fd(fd, &info, &size) == 0 && info.type == BPF_MAP_TYPE_TASK_STORAGE)
			return true;
	}
	return false;
}

/* Linux 6.18 can deadlock if a CPU goes offline while it frees an earlier capture's maps: see docs/limits.md. */
static void wait_until_maps_are_freed(void)
{
	WAIT_UNTIL(!has_task_storage());
	WAIT_UNTIL(shell("cat /proc/[0-9]*/stack | grep -q bpf_map_free")->status != 0);
}

static uint64_t samples_on_cpu_1(void)
{
	uint64_t samples = 0;

	ENTRY_FOREACH(entry, capture_open("capture"))
		samples += entry->type == EV_CPU_SAMPLE && entry->cpu == 1;
	return samples;
}

/* First one that was offline at the start, and then one that had a clock and lost it. */
static void cpu_that_comes_online_is_sampled(void **state)
{
	require_guest();
	wait_until_maps_are_freed();
	at_test_end(set_online, "1");
	set_online("0");
	struct process *busy = spawn(ARGV("sh", "-c", "while :; do :; done"));

	attach("capture", ARGV("--zones", "profile", "--frequency", "100"), busy->pid);
	for (int round = 0; round < 2; round++) {
		set_online("1");
		shell_ok("taskset -p 2 %d", busy->pid);
		uint64_t earlier = samples_on_cpu_1();
		WAIT_UNTIL(samples_on_cpu_1() > earlier + 200);
		set_online("0");
	}
	detach("capture");
	assert_contains(warnings_of(summary_of("capture")), "CPU 1 was going offline or coming online");
}

LIVE_MAIN(LIVE_TEST(workers_of_io_uring_are_threads_of_the_capture), LIVE_TEST(page_faults_of_a_stranger_run_no_hook),
	  LIVE_TEST(cpu_that_comes_online_is_sampled))

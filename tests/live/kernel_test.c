/* Where kernels differ, or do what a tracer does not expect. */
#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "tests/live/loaded_programs.h"

#define STRANGER_FAULTS 10000

static void free_btf(void *btf)
{
	btf__free(btf);
}

static const struct btf_type *plain_type(const struct btf *btf, uint32_t id)
{
	return btf__type_by_id(btf, btf__resolve_type(btf, id));
}

/* Also within members that have no name. */
static const struct btf_type *member_type(const struct btf *btf, const struct btf_type *type, const char *name)
{
	for (unsigned i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
		const char *own_name = btf__name_by_offset(btf, btf_members(type)[i].name_off);
		const struct btf_type *member = plain_type(btf, btf_members(type)[i].type);

		if (!*own_name)
			member = member_type(btf, member, name);
		if (member && (!*own_name || streq(own_name, name)))
			return member;
	}
	return NULL;
}

static unsigned compare_arrays(const struct btf *ours, const struct btf_type *type, const struct btf *kernel)
{
	const char *type_name = btf__name_by_offset(ours, type->name_off);
	unsigned compared = 0;

	for (unsigned i = 0; i < btf_vlen(type); i++) {
		const char *name = btf__name_by_offset(ours, btf_members(type)[i].name_off);
		const struct btf_type *array = plain_type(ours, btf_members(type)[i].type);

		if (!btf_is_array(array))
			continue;
		int id = btf__find_by_name_kind(kernel, type_name, BTF_KIND_STRUCT);
		const struct btf_type *theirs = id > 0 ? member_type(kernel, btf__type_by_id(kernel, id), name) : NULL;
		check(theirs && btf_is_array(theirs), "the kernel has no array %s.%s", type_name, name);
		long our_size = btf__resolve_size(ours, btf_array(array)->type);
		long their_size = btf__resolve_size(kernel, btf_array(theirs)->type);
		check(our_size == their_size, "an element of %s.%s has %ld bytes in vmlinux.h and %ld in the kernel",
		      type_name, name, our_size, their_size);
		compared++;
	}
	return compared;
}

static void array_elements_have_the_kernels_size(void **state)
{
	require_bpf();
	struct btf *ours = at_test_end(free_btf, btf__parse_elf(build_path("tests/vmlinux-types.o"), NULL));
	struct btf *kernel = at_test_end(free_btf, btf__load_vmlinux_btf());
	unsigned compared = 0;

	assert_true(ours && kernel);
	for (uint32_t id = 1; id < btf__type_cnt(ours); id++)
		if (btf_is_struct(btf__type_by_id(ours, id)))
			compared += compare_arrays(ours, btf__type_by_id(ours, id), kernel);
	assert_int_equal(compared, count_lines(shell_ok("grep '\\];$' '%s'", source_path("vmlinux/vmlinux.h"))->out));
}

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
	assert_true(switches >= 100);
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

LIVE_MAIN(LIVE_TEST(array_elements_have_the_kernels_size), LIVE_TEST(workers_of_io_uring_are_threads_of_the_capture),
	  LIVE_TEST(page_faults_of_a_stranger_run_no_hook), LIVE_TEST(cpu_that_comes_online_is_sampled))

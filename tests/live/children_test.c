/* The children of a launched command are probed from their first call, however they are made. */
#include "tests/harness/live.h"
#include "tests/workloads/family.h"

#define FAMILY WORKLOAD("family")
#define HEAP ARGV("--zones", "heap")

static void assert_allocators(uint64_t size, unsigned processes)
{
	assert_lossless("capture");
	assert_int_equal(count_with_arg("capture", BEFORE_MALLOC, size, size), processes * CALLS);
}

static void record_exactly(const char *const *command, unsigned forked, unsigned executed)
{
	record_launched("capture", HEAP, command);
	assert_allocators(SIZE_AFTER_FORK, forked);
	assert_allocators(SIZE_AFTER_EXEC, executed);
	check(summary_of("capture")->counts[EV_COVERAGE_GAP] == 0, "there is a gap:\n%s",
	      tracectl("dump", "capture", "--type", "COVERAGE_GAP")->out);
}

static void forked_children_are_exact(void **state)
{
	record_exactly(ARGV(FAMILY, "fork"), CHILDREN, CHILDREN);
}

static void vforked_children_are_exact(void **state)
{
	record_exactly(ARGV(FAMILY, "vfork"), 0, CHILDREN);
}

static void spawned_children_are_exact(void **state)
{
	record_exactly(ARGV(FAMILY, "spawn"), 0, CHILDREN);
}

static void children_of_system_are_exact(void **state)
{
	record_exactly(ARGV(FAMILY, "system"), 0, CHILDREN);
}

static void children_of_other_threads_are_exact(void **state)
{
	record_exactly(ARGV(FAMILY, "threads"), CHILDREN, CHILDREN);
}

static void exec_from_another_thread_is_exact(void **state)
{
	record_exactly(ARGV(FAMILY, "thread-exec"), 0, 1);
}

/* Side by side, so that the old probes are slow to go. */
static void many_execs_from_other_threads_double_no_call(void **state)
{
	const char *script = fmt("for i in $(seq 24); do '%s' thread-exec & done; wait", FAMILY);

	record_exactly(ARGV("sh", "-c", script), 0, 24);
}

static void exit_among_threads_is_exact(void **state)
{
	record_exactly(ARGV(FAMILY, "leave"), 0, 1);
}

static void static_children_are_exact(void **state)
{
	record_exactly(ARGV(WORKLOAD("family-static"), "fork"), CHILDREN, CHILDREN);
}

static void musl_children_are_exact(void **state)
{
	record_exactly(ARGV(WORKLOAD("family-musl"), "fork"), CHILDREN, CHILDREN);
}

static void loader_run_by_name_is_exact(void **state)
{
	record_exactly(ARGV("/lib64/ld-linux-x86-64.so.2", FAMILY, "leaf", "7002"), 0, 1);
}

static void parallel_make_is_exact(void **state)
{
	require_program("make");
	file_write("Makefile", fmt("all: a b c d e f\na b c d e f:\n\t'%s' leaf 7002 && true\n", FAMILY));
	record_exactly(ARGV("env", "-u", "MAKEFLAGS", "make", "-j4"), 0, 6);
}

/* More at once than the launcher asks about at a time. Their links are still being closed when the next ones begin. */
static void crowds_of_children_are_exact(void **state)
{
	const char *script =
		fmt("for round in 1 2; do for i in $(seq 24); do '%s' leaf 7002 & done; wait; done", FAMILY);

	record_exactly(ARGV("sh", "-c", script), 0, 2 * 24);
}

static void children_killed_while_held_disturb_no_other(void **state)
{
	const char *script =
		fmt("for i in $(seq 8); do sleep 1000 & kill -9 $!; '%s' leaf 7002; done; wait; true", FAMILY);

	record_launched("capture", HEAP, ARGV("sh", "-c", script));
	assert_allocators(SIZE_AFTER_EXEC, 8);
}

/* With an audit library, glibc's loader runs code before it has mapped every library. */
static void audited_program_is_exact(void **state)
{
	const char *script = fmt("LD_AUDIT=/usr/lib/x86_64-linux-gnu/audit/sotruss-lib.so SOTRUSS_FROMLIST=none "
				 "'%s' leaf 7002",
				 FAMILY);

	record_exactly(ARGV("sh", "-c", script), 0, 1);
}

static void late_children_are_not_ptraced_and_leave_a_gap(void **state)
{
	const char *script = fmt("grep TracerPid /proc/$$/status /proc/self/status; '%s' fork", FAMILY);
	struct process *record =
		record_launched("capture", ARGV("--zones", "heap", "--children", "late"), ARGV("sh", "-c", script));

	assert_contains(record->out, "status:TracerPid:\t0\n/proc/self/status:TracerPid:\t0\n");
	assert_true(summary_of("capture")->zones_with_gaps & ZONE_BIT(ZONE_HEAP));
}

static void command_itself_is_exact_without_its_children(void **state)
{
	record_launched("capture", ARGV("--zones", "heap", "--children", "none"), ARGV(FAMILY, "leaf", "7002"));
	assert_allocators(SIZE_AFTER_EXEC, 1);
	record_launched("parent", ARGV("--zones", "heap", "--children", "none"), ARGV(FAMILY, "fork"));
	assert_int_equal(count_with_arg("parent", BEFORE_MALLOC, size, SIZE_AFTER_EXEC), 0);
}

static void sanitized_program_is_exact_and_let_go(void **state)
{
	const char *script = fmt("'%s' leaf 7002 && '%s' leaf 7001", WORKLOAD("family-asan"), FAMILY);
	struct process *record = record_launched("capture", HEAP, ARGV("sh", "-c", script));

	assert_contains(record->err, "1 process was released");
	assert_allocators(SIZE_AFTER_EXEC, 1);
	assert_allocators(SIZE_AFTER_FORK, 1);
}

static void leak_checker_still_finds_leaks(void **state)
{
	const char *const programs[] = {"family-asan", "family-asan-static"};

	require_bpf();
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		const char *program = WORKLOAD(programs[i]);
		struct process *record = tracectl("record", "-o", programs[i], "--", program, "leak");

		assert_contains(record->err, "Direct leak of 7002 byte(s)");
		assert_int_equal(record->status, run(ARGV(program, "leak"))->status);
	}
}

static void refused_ptrace_falls_back_and_says_so(void **state)
{
	require_bpf();
	require_program("strace");

	/* A process has one tracer at most. */
	struct process *record =
		run(ARGV("strace", "-f", "--seccomp-bpf", "-e", "trace=chroot", "-o", "/dev/null", TRACECTL, "record",
			 "-o", "capture", "--zones", "heap", "--", FAMILY, "leaf", "7002", "9"));
	assert_int_equal(record->status, 9);
	assert_contains(record->err, "ptrace was refused");
	assert_true(summary_of("capture")->zones_with_gaps & ZONE_BIT(ZONE_HEAP));
}

LIVE_MAIN(LIVE_TEST(forked_children_are_exact), LIVE_TEST(vforked_children_are_exact),
	  LIVE_TEST(spawned_children_are_exact), LIVE_TEST(children_of_system_are_exact),
	  LIVE_TEST(children_of_other_threads_are_exact), LIVE_TEST(exec_from_another_thread_is_exact),
	  LIVE_TEST(many_execs_from_other_threads_double_no_call), LIVE_TEST(exit_among_threads_is_exact),
	  LIVE_TEST(static_children_are_exact), LIVE_TEST(musl_children_are_exact),
	  LIVE_TEST(loader_run_by_name_is_exact), LIVE_TEST(parallel_make_is_exact),
	  LIVE_TEST(crowds_of_children_are_exact), LIVE_TEST(children_killed_while_held_disturb_no_other),
	  LIVE_TEST(audited_program_is_exact), LIVE_TEST(late_children_are_not_ptraced_and_leave_a_gap),
	  LIVE_TEST(command_itself_is_exact_without_its_children), LIVE_TEST(sanitized_program_is_exact_and_let_go),
	  LIVE_TEST(leak_checker_still_finds_leaks), LIVE_TEST(refused_ptrace_falls_back_and_says_so))

/* The capture follows the right process, however its threads and children begin and end. */
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>

#include "lib/base/map.h"
#include "tests/harness/marked.h"

#define ODD(...) ARGV(WORKLOAD("odd_lives"), __VA_ARGS__)

/* When a probe goes, the kernel takes its breakpoint out of each process that no other probe lays claim to. */
static void let_another_capture_come_and_go(struct process *daemon, const char *name)
{
	pid_t workers[2];

	record_attached(name, CALL_ZONES, ODD("plain"));
	WAIT_UNTIL(children_of(daemon->pid, workers, ARRAY_SIZE(workers)) == 1);
}

/* Without uprobe_multi, probes end with the thread that they hang on. A gap is recorded once they are on another. */
static void wait_for_moves(unsigned moves)
{
	WAIT_UNTIL(count_so_far("capture", EV_COVERAGE_GAP, "its probes were not in yet") >= 2UL * moves);
}

static void follow_without_main(const char *mode, bool is_later)
{
	bool probes_move = !kernel_has("uprobe_multi");
	struct process *daemon = daemon_start(), *workload = workload_start(ODD(mode));

	attach("capture", CALL_ZONES, workload->pid);
	if (is_later) {
		workload_go(workload);
		process_expect(workload, "main has gone\n");
		wait_for_entry("capture", EV_THREAD_EXIT, "");
		wait_for_moves(probes_move);
	}
	let_another_capture_come_and_go(daemon, "one");
	workload_go(workload);
	process_expect(workload, "last thread\n");
	wait_for_moves(probes_move ? 1 + is_later : 0);
	let_another_capture_come_and_go(daemon, "two");
	process_wait_ok(workload);
	detach("capture");
	assert_int_equal(assert_marked_calls("capture", workload, 2 * MARKED_ROUNDS)->counts[EV_PROGRAM_EXIT], 1);
}

static void main_exits_before_the_attach(void **state)
{
	require_full();
	follow_without_main("main-exits-first", false);
}

static void main_exits_after_the_attach(void **state)
{
	follow_without_main("main-exits-later", true);
}

static void another_thread_of_a_running_target_calls_exec(void **state)
{
	struct process *workload = workload_start(ODD("thread-execs"));

	attach("capture", USUAL_ZONES, workload->pid);
	workload_go(workload);
	process_expect(workload, "after exec\n");
	/* An earlier gap may be that of the program alone, from before libc was mapped. */
	WAIT_UNTIL(strstr(tracectl("dump", "capture", "--type", "COVERAGE_GAP")->out, "zone=heap"));
	process_wait_ok(workload);
	detach("capture");
	assert_int_equal(assert_marked_calls("capture", workload, MARKED_ROUNDS)->counts[EV_PROGRAM_EXIT], 1);
	assert_int_equal(count_with_arg("capture", PROCESS_EXEC, old_tid, truth(workload, "caller")), 1);
	assert_int_equal(count_with_arg("capture", SYSCALL_EXIT, number, SYS_execve), 1);
}

/* The child runs until its breakpoints are gone. */
static void child_that_is_not_followed_stops_paying(void **state)
{
	struct process *workload = record_attached("capture", argv_join(CALL_ZONES, ARGV("--children", "none")),
						   ODD("child-sheds-breakpoints"));

	assert_true(truth(workload, "probed"));
	assert_marked_calls("capture", workload, MARKED_ROUNDS);
}

static void threads_preempt_each_other_on_one_cpu(void **state)
{
	unsigned rounds = 1500 / time_scale();
	struct process *workload = record_attached(
		"capture", USUAL_ZONES,
		argv_join(ARGV("taskset", "-c", fmt("%d", sched_getcpu())), ODD("crowd", fmt("%u", rounds))));

	assert_marked_calls("capture", workload, 8UL * rounds);
	assert_true(count_with_arg("capture", SWITCH_OUT, state, THREAD_RUNNABLE) > 0);
}

static void ten_thousand_threads(void **state)
{
	require_full();
	unsigned threads = 10000 / time_scale();
	struct process *workload = record_attached("capture", USUAL_ZONES, ODD("many-threads", fmt("%u", threads)));
	const struct trace_summary *summary = assert_marked_calls("capture", workload, threads);

	assert_int_equal(summary->counts[EV_THREAD_START], threads - threads / 2);
	assert_int_equal(summary->counts[EV_THREAD_EXIT], threads + 1);
	tracectl_ok("report", "summary", "capture");
}

static void short_lived_children_have_their_calls_or_a_gap(void **state)
{
	unsigned children = (getenv("TRACERD_TEST_FULL") ? 5000 : 500) / time_scale();
	struct process *workload = record_attached("capture", USUAL_ZONES, ODD("many-children", fmt("%u", children)));
	struct map covered = MAP_OF(bool);

	print_message("%s children a second\n", truth_text(workload, "per_second"));
	assert_int_equal(assert_lossless("capture")->counts[EV_PROGRAM_START], children);
	assert_int_equal(count_with_arg("capture", PROGRAM_EXIT, exit_code, 7), children);
	assert_int_equal(count_with_arg("capture", SYSCALL_ENTRY, number, SYS_getpgid), children);
	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->type == EV_COVERAGE_GAP && entry->as.COVERAGE_GAP.zone == ZONE_HEAP)
			map_put(&covered, entry->as.COVERAGE_GAP.pid, NULL);
		if (entry->type == EV_AFTER_MALLOC && entry->as.AFTER_MALLOC.size == MARKED_SIZE)
			map_put(&covered, entry->pid, NULL);
	}
	size_t count = covered.count;

	map_free(&covered);
	assert_int_equal(count, children);
}

/* In a PID namespace of the test's own, where the next id can be chosen. The second target keeps the capture alive. */
static void reused_pid_is_not_followed(void **state)
{
	require_bpf();
	file_write("script", "set -e; mkfifo first second\n"
			     "\"$2\" plain <first >one & old=$!; exec 3>first\n"
			     "\"$2\" plain 1 <second >two 3>&- & other=$!; exec 4>second\n"
			     "until grep -q ready one && grep -q ready two; do sleep 0.01; done\n"
			     "\"$1\" record -o capture --zones syscall,heap -p $old,$other 2>log 3>&- 4>&- &\n"
			     "until grep -q recording log; do sleep 0.01; done\n"
			     "echo >&3; wait $old; echo old=$old\n"
			     "until grep -qx pid=$old three; do\n"
			     "  echo $((old - 1)) >/proc/sys/kernel/ns_last_pid; \"$2\" plain </dev/null >three; done\n"
			     "echo >&4; wait\n");
	run_ok(ARGV("unshare", "--pid", "--fork", "--mount-proc", "sh", "script", TRACECTL, WORKLOAD("odd_lives")));
	assert_int_equal(assert_marked_blocks("capture", MARKED_ROUNDS + 1)->counts[EV_PROGRAM_EXIT], 2);
}

/* Whenever it dies, the answer is a refusal that says so or a whole capture that has ended by itself. */
static void target_dies_during_the_attach(void **state)
{
	struct process *daemon = daemon_start();
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);

	attach("timed", USUAL_ZONES, workload_start(ODD("plain"))->pid);
	uint64_t attach_ms = (clock_ns(CLOCK_MONOTONIC) - start_ns) / NS_PER_MS;
	unsigned steps = getenv("TRACERD_TEST_FULL") ? 40 : 4;
	pid_t worker;

	detach("timed");
	for (unsigned step = 0; step < steps; step++) {
		struct process *workload = workload_start(ODD("plain"));
		const char *name = fmt("capture%u", step);
		struct process *recorder = spawn(
			argv_join(ARGV(TRACECTL, "record", "-o", name, "-p", fmt("%d", workload->pid)), USUAL_ZONES));

		pass_time(attach_ms * (step + 1) / steps);
		process_end(workload, SIGKILL);
		if (process_wait(recorder) == 0)
			assert_lossless(name);
		else
			check(strstr(recorder->err, "ended") || strstr(recorder->err, "no such process"), "%s",
			      recorder->err);
	}
	WAIT_UNTIL(children_of(daemon->pid, &worker, 1) == 0);
}

static void daemon_is_refused_as_a_target(void **state)
{
	assert_refused(tracectl("start", fmt("%d", daemon_start()->pid)), 1, "tracerd");
}

LIVE_MAIN(LIVE_TEST(main_exits_before_the_attach), LIVE_TEST(main_exits_after_the_attach),
	  LIVE_TEST(another_thread_of_a_running_target_calls_exec), LIVE_TEST(child_that_is_not_followed_stops_paying),
	  LIVE_TEST(threads_preempt_each_other_on_one_cpu), LIVE_TEST(ten_thousand_threads),
	  LIVE_TEST(short_lived_children_have_their_calls_or_a_gap), LIVE_TEST(reused_pid_is_not_followed),
	  LIVE_TEST(target_dies_during_the_attach), LIVE_TEST(daemon_is_refused_as_a_target))

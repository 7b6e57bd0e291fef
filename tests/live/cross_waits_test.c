/* Waits that cross processes or go through the C library's own locks: deadlocks, hangs, and chains that keep moving. */
#include "tests/harness/answers.h"

#define READ 0
#define WRITE 1
#define PAUSE 34
#define WAIT4 61
#define FCNTL 72
#define FLOCK 73
#define FUTEX 202

struct hung {
	struct process *workload;
	pid_t parent, child;
};

/* Returns when the parent and the child are in these syscalls. -1 for the child says that there is none. */
static struct hung hang(const char *mode, int parent_call, int child_call)
{
	require_bpf();
	struct hung hung = {.workload = workload_start(ARGV(WORKLOAD("cross_waits"), mode))};

	hung.parent = hung.workload->pid;
	workload_go(hung.workload);
	if (child_call >= 0) {
		process_expect(hung.workload, "child=");
		hung.child = (pid_t)truth(hung.workload, "child");
	}
	WAIT_UNTIL((parent_call < 0 || threads_in(hung.parent, parent_call) == 1) &&
		   (child_call < 0 || threads_in(hung.child, child_call) == 1));
	return hung;
}

static const char *look_at(const char *pids, int status)
{
	struct process *report = tracectl("report", "deadlock", "-p", pids);

	check(report->status == status, "the status is %d:\n%s%s", report->status, report->out, report->err);
	assert_lacks(report->out, "No deadlock");
	return report->out;
}

static json_t *summary_of_hang(pid_t pid)
{
	tracectl_ok("record", "-o", "capture", "--zones", "sched,lockwait", "-p", fmt("%d", pid), "--for", "400ms");
	return parse_json(tracectl("report", "summary", "capture", "--json")->out);
}

static void file_locks_in_opposite_orders_are_a_deadlock(void **state)
{
	for (int ofd = 0; ofd < 2; ofd++) {
		struct hung hung = hang(ofd ? "ofd" : "flock", ofd ? FCNTL : FLOCK, ofd ? FCNTL : FLOCK);
		const char *text = look_at(fmt("%d,%d", hung.parent, hung.child), 3);

		assert_contains(text, "Deadlock: 2 processes, 2 file locks.");
		assert_contains(text, "b.lock in lock_file");
		process_end(hung.workload, SIGKILL);
	}
}

static void thread_that_could_unlock_leaves_a_hang_unproved(void **state)
{
	struct hung hung = hang("heartbeat", FLOCK, FLOCK);
	const char *text = look_at(fmt("%d", hung.parent), 0);

	assert_contains(text, "No cycle was proved. 2 of 3 threads stayed blocked.");
	assert_contains(text, "a.lock in lock_file");
	assert_contains(text, "b.lock in lock_file");
	assert_string_equal(json_text_at(summary_of_hang(hung.parent), "rows.0.cause"), "hang");
}

static void cycle_is_found_from_any_of_its_processes(void **state)
{
	struct hung hung = hang("pipes", WRITE, WRITE);
	const char *text = look_at(fmt("%d", hung.child), 3);

	assert_contains(text, "Deadlock: 2 processes, 2 pipes.");
	assert_contains(text, fmt("whose only reader is cross_waits/%d, in send_all", hung.parent));
}

static void parent_that_does_not_read_its_child_is_a_deadlock(void **state)
{
	struct hung hung = hang("unread_output", WAIT4, WRITE);
	const char *text = look_at(fmt("%d", hung.parent), 3);

	assert_contains(text, "Deadlock: 2 processes, a pipe and a wait for a child.");
	assert_contains(text, fmt("waits for its child %d to exit, in run_tool", hung.child));
	assert_string_equal(json_text_at(summary_of_hang(hung.parent), "rows.0.cause"), "deadlock");
}

static void pipe_waits_for_all_of_its_readers(void **state)
{
	struct hung hung = hang("spare_reader", WAIT4, WRITE);

	assert_contains(look_at(fmt("%d", hung.parent), 0), "write to the full pipe");
}

static void process_that_fills_its_own_pipe_is_a_deadlock(void **state)
{
	assert_contains(look_at(fmt("%d", hang("own_pipe", WRITE, -1).parent), 3), "whose other end only it has");
}

static void connection_whose_ends_both_read_is_a_deadlock(void **state)
{
	assert_contains(look_at(fmt("%d", hang("tcp", READ, READ).parent), 3), "2 processes, 2 sockets");
	assert_contains(look_at(fmt("%d", hang("unix", READ, READ).parent), 3), "2 processes, 2 sockets");
}

static void silent_peer_is_named_with_its_address(void **state)
{
	struct hung hung = hang("silent_peer", READ, PAUSE);
	const char *text = look_at(fmt("%d", hung.parent), 0);

	assert_contains(text, fmt("127.0.0.1:%s in await_byte", truth_text(hung.workload, "port")));
	assert_contains(text, fmt("at the other end is cross_waits/%d, blocked on pause", hung.child));
	json_t *summary = summary_of_hang(hung.parent);

	assert_string_equal(json_text_at(summary, "rows.0.cause"), "hang");
	assert_int_equal(json_int_at(summary, "rows.0.other_end.pid"), hung.child);
}

static void handler_that_allocates_inside_the_allocator_is_a_deadlock(void **state)
{
	const char *text = look_at(fmt("%d", hang("handler", FUTEX, -1).parent), 3);

	assert_contains(text, "Deadlock: a signal handler waits for the C library's lock");
	assert_contains(text, "malloc < allocate < on_timer < [signal] < ");
}

static void library_lock_lost_in_a_fork_is_a_deadlock(void **state)
{
	const char *pid = fmt("%d", hang("forked_lock", -1, FUTEX).child);
	struct process *stripped = run(without_debug_files(ARGV(TRACECTL, "report", "deadlock", "-p", pid)));

	assert_contains(look_at(pid, 3), "left behind by a fork");
	assert_int_equal(stripped->status, 3);
	assert_contains(stripped->out, " in localtime_r < stamp");
}

static void library_lock_with_a_live_holder_is_no_deadlock(void **state)
{
	struct hung hung = hang("slow_holder", FUTEX, -1);
	const char *text = look_at(fmt("%d", hung.parent), 0);

	assert_contains(text, " in localtime_r < stamp");
	assert_contains(text, fmt("its holder is cross_waits/%s, blocked on ", truth_text(hung.workload, "holder")));
}

static struct hung record_running(const char *mode, const char *last_words)
{
	struct hung hung = hang(mode, -1, -1);

	process_expect(hung.workload, last_words);
	tracectl_ok("record", "-o", "capture", "--zones", "sched,lockwait", "-p", fmt("%d", hung.parent), "--for",
		    "1s");
	return hung;
}

static void critical_path_goes_through_pipes_and_sockets(void **state)
{
	struct hung hung = record_running("relay", "grandchild=");
	json_t *path = tracectl_json("report", "critical-path", "capture", "--tid", fmt("%d", hung.parent));
	json_t *reply = row_with(tracectl_json("report", "waits", "capture"), "class", "peer");

	assert_int_equal(json_int_at(path, "rows.0.pid"), truth(hung.workload, "grandchild"));
	assert_contains(joined(json_at(path, "rows.0.stack")), "think");
	assert_contains(json_text_at(reply, "object"), truth_text(hung.workload, "port"));
	assert_int_equal(json_int_at(reply, "other_ends.0.pid"), truth(hung.workload, "grandchild"));
	assert_contains(joined(json_at(reply, "roots.0.stack")), "think");
	assert_contains(tracectl_ok("diff", "waits", "capture", "capture")->out, "Nothing changed.");
}

static void lock_that_processes_share_has_one_row(void **state)
{
	record_running("shared_lock", "child=");
	json_t *locks = tracectl_json("report", "locks", "capture");

	assert_int_equal(row_count(locks), 2);
	assert_contains(json_text_at(row_with(locks, "kind", "file-lock"), "name"), "turns.lock");
	for (int i = 0; i < 2; i++) {
		json_t *row = row_with(locks, "kind", i ? "file-lock" : "mutex");

		assert_contains(joined(json_at(row, "holder_activity.0.stack")), "think");
		assert_true(json_int_at(row, "holders.0.pid") != json_int_at(row, "holders.1.pid"));
	}
}

LIVE_MAIN(LIVE_TEST(file_locks_in_opposite_orders_are_a_deadlock),
	  LIVE_TEST(thread_that_could_unlock_leaves_a_hang_unproved),
	  LIVE_TEST(cycle_is_found_from_any_of_its_processes),
	  LIVE_TEST(parent_that_does_not_read_its_child_is_a_deadlock), LIVE_TEST(pipe_waits_for_all_of_its_readers),
	  LIVE_TEST(process_that_fills_its_own_pipe_is_a_deadlock),
	  LIVE_TEST(connection_whose_ends_both_read_is_a_deadlock), LIVE_TEST(silent_peer_is_named_with_its_address),
	  LIVE_TEST(handler_that_allocates_inside_the_allocator_is_a_deadlock),
	  LIVE_TEST(library_lock_lost_in_a_fork_is_a_deadlock),
	  LIVE_TEST(library_lock_with_a_live_holder_is_no_deadlock),
	  LIVE_TEST(critical_path_goes_through_pipes_and_sockets), LIVE_TEST(lock_that_processes_share_has_one_row))

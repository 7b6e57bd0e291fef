/* report deadlock on processes that really hang, and on their harmless likenesses. */
#include "tests/harness/answers.h"

#define PAUSE 34
#define FUTEX 202

static struct process *hang(const char *mode, int blocked)
{
	struct process *workload = spawn(ARGV(WORKLOAD("planted_deadlock"), mode));

	process_expect(workload, "auditor=");
	WAIT_UNTIL(threads_in(workload->pid, FUTEX) == blocked);
	return workload;
}

static json_t *deadlock_of(const char *const *arguments)
{
	struct process *report = run(argv_join(ARGV(TRACECTL, "report", "deadlock", "--json"), arguments));

	check(report->status == 3, "the status is %d, not 3:\n%s%s", report->status, report->out, report->err);
	return parse_json(report->out);
}

static void deadlock_from_before_the_attach_is_found(void **state)
{
	require_bpf();
	struct process *workload = hang("cycle", 5);
	json_t *report = deadlock_of(ARGV("-p", fmt("%d", workload->pid)));

	assert_int_equal(row_count(report), 1);
	assert_int_equal(json_array_size(json_at(report, "rows.0.threads")), 3);
	for (int i = 0; i < 3; i++) {
		json_t *member = json_at(report, fmt("rows.0.threads.%d", i));
		int at = json_text_at(member, "holds")[strlen("ledger_")] - 'a';

		assert_int_equal(json_int_at(member, "tid"), truth(workload, fmt("thread%d", at)));
		assert_string_equal(json_text_at(member, "waits_for"), fmt("ledger_%c", 'a' + (at + 1) % 3));
		assert_contains(joined(json_at(member, "stack")), "transfer");
	}
	assert_int_equal(json_array_size(json_at(report, "rows.0.stuck_behind")), 2);
	assert_contains(tracectl("report", "deadlock", "-p", fmt("%d", workload->pid))->out,
			fmt("/%d (joining %ju)", workload->pid, (uintmax_t)truth(workload, "thread0")));
}

static void deadlock_outlives_the_killing_of_its_process(void **state)
{
	require_bpf();
	struct process *workload = hang("cycle", 5);

	attach("capture", ARGV("--zones", "lockwait"), workload->pid);
	process_end(workload, SIGKILL);
	detach("capture");
	assert_int_equal(json_array_size(json_at(deadlock_of(ARGV("capture")), "rows.0.threads")), 3);
	assert_int_equal(row_count(deadlock_of(ARGV("capture", "--to", "1ns"))), 1);
}

static void lock_of_an_exited_thread_is_found(void **state)
{
	require_bpf();
	struct process *workload = hang("abandoned", 2);
	json_t *report = deadlock_of(ARGV("-p", fmt("%d", workload->pid)));

	assert_int_equal(json_int_at(report, "rows.0.dead_holder"), truth(workload, "owner"));
	assert_string_equal(json_text_at(report, "rows.0.threads.0.waits_for"), "ledger_b");
}

static void waits_that_can_end_are_no_deadlock(void **state)
{
	require_bpf();
	struct process *workload = hang("idle", 2);

	assert_contains(tracectl_ok("report", "deadlock", "-p", fmt("%d", workload->pid))->out, "No cycle was proved");
	record_launched("timeout", ALL_ZONES, ARGV(WORKLOAD("planted_deadlock"), "timeout"));
	assert_int_equal(row_count(tracectl_json("report", "deadlock", "timeout")), 0);
	ENTRY_FOREACH(entry, capture_open("timeout"))
		if (entry->type == EV_LOCK_WAIT_BEGIN)
			tracectl_ok("report", "deadlock", "timeout", "--to", fmt("%juns", (uintmax_t)entry->time_ns));
}

static void inversion_is_found_unless_gated(void **state)
{
	record_launched("capture", ALL_ZONES, ARGV(WORKLOAD("planted_deadlock"), "inversion"));
	assert_contains(tracectl_ok("report", "deadlock", "capture")->out,
			"held ledger_b and took ledger_a in take_both");
	record_launched("twin", ALL_ZONES, ARGV(WORKLOAD("planted_deadlock"), "gated"));
	assert_nothing_stands_out("twin");
}

/* Traced from its beginning, unless `capture` is NULL. */
static struct process *tangle(const char *mode, const char *capture)
{
	require_bpf();
	struct process *workload = workload_start(ARGV(WORKLOAD("tangles"), mode));

	if (capture)
		attach(capture, ARGV("--zones", "sched,lockwait"), workload->pid);
	workload_go(workload);
	return workload;
}

static const char *text_of(uint64_t pid, int status)
{
	struct process *report = tracectl("report", "deadlock", "-p", fmt("%ju", (uintmax_t)pid));

	check(report->status == status, "the status is %d:\n%s%s", report->status, report->out, report->err);
	return report->out;
}

static void thread_that_waits_for_itself_is_found(void **state)
{
	struct process *workload = tangle("self", NULL);

	WAIT_UNTIL(threads_in(workload->pid, FUTEX) == 1);
	assert_contains(text_of(workload->pid, 3), "a thread waits for first_lock, which it holds itself");
}

static void lock_left_behind_by_a_fork_is_found(void **state)
{
	struct process *workload = tangle("fork", NULL);

	process_expect(workload, "child=");
	WAIT_UNTIL(threads_in(truth(workload, "child"), FUTEX) == 1);
	assert_contains(text_of(truth(workload, "child"), 3),
			fmt("whose holder %s has exited or was left behind by a fork", truth_text(workload, "holder")));
}

static void cycle_goes_through_rwlocks_streams_and_joins(void **state)
{
	struct process *workload = tangle("mixed", NULL);

	process_expect(workload, "tangled");
	WAIT_UNTIL(threads_in(workload->pid, FUTEX) == 4);
	const char *text = text_of(workload->pid, 3);

	assert_contains(text, "Deadlock: 4 threads, 3 locks.");
	assert_contains(text, "holds first_lock, joins ");
	assert_contains(text, "waits for table_lock in read_table\n");
	assert_lacks(text, "Still waiting");
}

static void cycle_goes_through_processes(void **state)
{
	struct process *workload = tangle("processes", "capture");

	process_expect(workload, "child=");
	WAIT_UNTIL(threads_in(workload->pid, FUTEX) + threads_in(truth(workload, "child"), FUTEX) == 2);
	detach("capture");
	json_t *threads = json_at(deadlock_of(ARGV("capture")), "rows.0.threads");

	assert_int_equal(json_array_size(threads), 2);
	assert_int_equal(json_int_at(threads, "0.pid") + json_int_at(threads, "1.pid"),
			 workload->pid + truth(workload, "child"));
}

static void holder_that_exits_under_a_waiter_is_found_unless_the_mutex_is_robust(void **state)
{
	struct process *workload = tangle("exits", "capture");

	process_expect(workload, "holder=");
	WAIT_UNTIL(access(fmt("/proc/%d/task/%s", workload->pid, truth_text(workload, "holder")), F_OK) < 0);
	pass_time(150); /* a holder that has only just gone may be taking its process with it */
	detach("capture");
	assert_contains(json_text_at(deadlock_of(ARGV("capture")), "finding"),
			fmt("thread %s exited while holding first_lock", truth_text(workload, "holder")));

	record_attached("twin", ARGV("--zones", "lockwait"), ARGV(WORKLOAD("tangles"), "robust"));
	assert_contains(tracectl_ok("report", "deadlock", "twin")->out, "No deadlock.");
}

static void hang_without_a_cycle_shows_what_the_holders_do(void **state)
{
	struct process *workload = tangle("chain", NULL);

	process_expect(workload, "tangled");
	WAIT_UNTIL(threads_in(workload->pid, FUTEX) == 2 && threads_in(workload->pid, PAUSE) == 1);
	const char *text = text_of(workload->pid, 0);

	assert_contains(text, fmt("first_lock in relay\n    its holder is tangles/%d, blocked on pause in main\n",
				  workload->pid));
	attach("capture", ARGV("--zones", "sched,lockwait"), workload->pid);
	detach("capture");
	json_t *row = row_named(tracectl_json("report", "locks", "capture"), "second_lock");

	assert_int_equal(json_int_at(row, "holders.0.tid"), truth(workload, "relay"));
	assert_string_equal(json_text_at(row, "holder_activity.0.reason"), "mutex first_lock");
	assert_int_equal(json_array_size(json_at(tracectl_json("report", "deadlock", "capture"), "still_waiting")), 2);
}

static void holder_is_followed_while_a_waiter_sleeps(void **state)
{
	struct process *workload = tangle("handover", "capture");

	WAIT_UNTIL(threads_in(workload->pid, FUTEX) == 2);
	workload_go(workload);
	process_expect(workload, "keeper=");
	WAIT_UNTIL(summary_of("capture")->counts[EV_LOCK_HOLDER] > 0);
	detach("capture");
	json_t *jam = json_at(tracectl_json("report", "deadlock", "capture"), "still_waiting.0");

	assert_int_equal(json_int_at(jam, "holder.tid"), truth(workload, "keeper"));
	assert_string_equal(json_text_at(jam, "holder.reason"), "pause");
}

static void standstill_without_holders_gets_no_clean_bill(void **state)
{
	struct process *workload = tangle("semaphore", NULL);

	WAIT_UNTIL(threads_in(workload->pid, FUTEX) == 2);
	const char *text = text_of(workload->pid, 0);

	assert_lacks(text, "No deadlock");
	assert_contains(text, "waits on semaphore job_posted in await_job\n");
	assert_contains(text, "waits on pthread_join in main\n");
}

static void busy_locks_in_one_order_never_look_deadlocked(void **state)
{
	struct process *workload = tangle("ordered", "capture");

	process_expect(workload, "busy");
	assert_contains(text_of(workload->pid, 0), "No cycle was proved. 1 of 7 threads stayed blocked.");
	detach("capture");
	process_wait_ok(workload);
	const struct trace_summary *summary = summary_of("capture");

	assert_true(summary->counts[EV_LOCK_WAKE] > 0);
	for (uint64_t step = 1; step <= 20; step++)
		tracectl_ok("report", "deadlock", "capture", "--to",
			    fmt("%juns", (uintmax_t)(summary->to_ns * step / 20)));
}

LIVE_MAIN(LIVE_TEST(deadlock_from_before_the_attach_is_found), LIVE_TEST(deadlock_outlives_the_killing_of_its_process),
	  LIVE_TEST(lock_of_an_exited_thread_is_found), LIVE_TEST(waits_that_can_end_are_no_deadlock),
	  LIVE_TEST(inversion_is_found_unless_gated), LIVE_TEST(thread_that_waits_for_itself_is_found),
	  LIVE_TEST(lock_left_behind_by_a_fork_is_found), LIVE_TEST(cycle_goes_through_rwlocks_streams_and_joins),
	  LIVE_TEST(cycle_goes_through_processes),
	  LIVE_TEST(holder_that_exits_under_a_waiter_is_found_unless_the_mutex_is_robust),
	  LIVE_TEST(hang_without_a_cycle_shows_what_the_holders_do),
	  LIVE_TEST(holder_is_followed_while_a_waiter_sleeps), LIVE_TEST(standstill_without_holders_gets_no_clean_bill),
	  LIVE_TEST(busy_locks_in_one_order_never_look_deadlocked))

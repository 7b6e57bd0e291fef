/* The reports on real captures: planted faults and their healthy twins, and the answers of other tools. */
#include "tests/harness/answers.h"

#define assert_close(measured, expected)                                                    \
	check(llabs((int64_t)(measured) - (int64_t)(expected)) * 20 <= (int64_t)(expected), \
	      "%s is %jd, not within 5%% of %jd", #measured, (intmax_t)(measured), (intmax_t)(expected))

static void hot_lock_is_first_with_its_sleeping_holder(void **state)
{
	struct process *workload = record_attached("capture", ALL_ZONES, ARGV(WORKLOAD("planted_lock")));
	json_t *report = tracectl_json("report", "locks", "capture"), *row = json_at(report, "rows.0");

	assert_string_equal(json_text_at(row, "name"), "hot_lock");
	assert_close(json_int_at(row, "wait_ns"), truth(workload, "waited_ns"));
	assert_close(json_int_at(row, "hold_ns"), truth(workload, "held_ns"));
	assert_int_equal(json_int_at(row, "holders.0.tid"), truth(workload, "holder"));
	assert_contains(joined(json_at(row, "holders.0.stack")), "flush_slowly < holder");
	assert_contains(joined(json_at(row, "waiters.0.stack")), "serve_request < waiter");
	assert_string_equal(json_text_at(row, "holder_activity.0.reason"), "clock_nanosleep");
	assert_int_equal(json_int_at(row_named(report, "busy_lock"), "wait_ns"), 0);
	assert_int_equal(json_int_at(row_named(report, "busy_lock"), "hold_count"), 2000);
	assert_contains(tracectl_ok("report", "locks", "capture")->out, "%  serve_request < waiter\n");
	assert_contains(tracectl_ok("report", "summary", "capture")->out, "waiting for hot_lock.");

	record_attached("twin", ALL_ZONES, ARGV(WORKLOAD("planted_lock"), "healthy"));
	assert_nothing_stands_out("twin");
	assert_string_equal(json_text_at(tracectl_json("diff", "locks", "twin", "capture"), "rows.0.name"), "hot_lock");
	assert_true(row_count(tracectl_json("diff", "locks", "twin", "capture", "--idle")) >
		    row_count(tracectl_json("diff", "locks", "twin", "capture")));
}

static void leak_among_churn_is_exact(void **state)
{
	struct process *workload = record_attached("capture", ARGV("--zones", "heap"), ARGV(WORKLOAD("planted_leak")));
	json_t *report = tracectl_json("report", "heap", "capture");

	assert_lossless("capture");
	assert_contains(joined(json_at(report, "rows.0.stack")), "remember_session < handle_request < main");
	assert_int_equal(json_int_at(report, "rows.0.live_blocks"), truth(workload, "leaked_blocks"));
	assert_int_equal(json_int_at(report, "live_bytes"), truth(workload, "leaked_bytes"));
	assert_int_equal(json_int_at(report, "count"), truth(workload, "calls"));
	assert_contains(tracectl_ok("report", "summary", "capture")->out, "keeps growing in remember_session");
	assert_contains(tracectl_ok("report", "summary", "capture", "--debug-dir", ".", "--lines")->out,
			"tracectl report heap capture --debug-dir . --lines\n");
	assert_contains(tracectl_ok("report", "locks", "capture")->out, "No answer: the lockwait zone was off");

	record_attached("twin", ARGV("--zones", "heap"), ARGV(WORKLOAD("planted_leak"), "healthy"));
	assert_int_equal(json_int_at(tracectl_json("report", "heap", "twin"), "live_bytes"), 0);
	assert_nothing_stands_out("twin");

	json_t *change = json_at(tracectl_json("diff", "heap", "twin", "capture"), "rows.0");

	assert_contains(joined(json_at(change, "stack")), "remember_session");
	assert_close(json_number_value(json_at(change, "change_per_second.live_bytes")),
		     truth(workload, "leaked_bytes") * NS_PER_SEC / summary_of("capture")->to_ns);
}

static void heap_after_a_loss_gives_bounds_and_accuses_nobody(void **state)
{
	struct process *daemon = daemon_start(), *workload = workload_start(ARGV(WORKLOAD("planted_leak"), "healthy"));
	pid_t worker;

	attach("capture", ARGV("--zones", "heap", "--buffer-size", "4K"), workload->pid);
	/* A worker that runs can keep up, even with so small a ring. */
	assert_int_equal(children_of(daemon->pid, &worker, 1), 1);
	kill(worker, SIGSTOP);
	workload_go(workload);
	process_expect(workload, "calls=");
	kill(worker, SIGCONT);
	process_wait_ok(workload);
	detach("capture");
	assert_true(summary_of("capture")->lost > 0);
	assert_true(json_is_false(json_at(tracectl_json("report", "heap", "capture"), "exact")));
	assert_contains(tracectl_ok("report", "heap", "capture")->out, "Allocated bytes and calls are lower bounds");
	assert_nothing_stands_out("capture");
}

static void double_free_has_its_three_places(void **state)
{
	require_bpf();
	struct process *recorder =
		tracectl("record", "-o", "capture", "--zones", "heap", "--", WORKLOAD("planted_leak"), "twice");
	json_t *twice = json_at(tracectl_json("report", "heap", "capture"), "double_frees.0");

	assert_contains(recorder->err, "A block was freed twice, the second time in close_twice");
	assert_contains(joined(json_at(twice, "allocation.stack")), "close_twice < main");
	assert_contains(joined(json_at(twice, "first_free.stack")), "close_once");
}

static void windows_and_threads_divide_a_report(void **state)
{
	struct process *workload = record_attached("capture", ALL_ZONES, ARGV(WORKLOAD("planted_lock")));
	const char *middle = fmt("%juns", (uintmax_t)(summary_of("capture")->to_ns - truth(workload, "waited_ns") / 2));
	json_t *whole = tracectl_json("report", "locks", "capture", "--pid", fmt("%d", workload->pid));
	json_t *early = tracectl_json("report", "locks", "capture", "--to", middle);
	json_t *late = tracectl_json("report", "locks", "capture", "--from", middle, "--top", "1");
	json_t *holder = tracectl_json("report", "syscalls", "capture", "--tid", truth_text(workload, "holder"));
	json_t *sleeps = row_named(holder, "clock_nanosleep");

	assert_true(json_int_at(late, "wait_ns") > 0);
	assert_int_equal(json_int_at(early, "wait_ns") + json_int_at(late, "wait_ns"), json_int_at(whole, "wait_ns"));
	assert_int_equal(row_count(late), 1);
	assert_int_equal(json_int_at(tracectl_json("report", "locks", "capture", "--pid", "1"), "row_count"), 0);
	assert_contains(tracectl_ok("report", "summary", "capture", "--tid", "1")->out, "No answer: --tid and --pid");
	assert_int_equal(json_int_at(sleeps, "count"), truth(workload, "rounds"));
	assert_close(json_int_at(sleeps, "blocked_ns") + json_int_at(sleeps, "runnable_ns"),
		     truth(workload, "held_ns"));
	assert_in_range(json_int_at(sleeps, "p50_ns"), 49 * NS_PER_MS, json_int_at(sleeps, "max_ns"));
	assert_contains(json_text_at(sleeps, "slowest.0.call"), "clock_nanosleep(CLOCK_REALTIME");
}

static void slow_stage_is_on_the_critical_path(void **state)
{
	struct process *workload = record_attached("capture", ALL_ZONES, ARGV(WORKLOAD("planted_pipeline")));
	json_t *path = tracectl_json("report", "critical-path", "capture", "--tid", truth_text(workload, "main"));
	json_t *threads = tracectl_json("report", "threads", "capture"), *slow = row_named(threads, "resize");

	assert_int_equal(json_int_at(path, "rows.0.tid"), truth(workload, "resize"));
	assert_contains(joined(json_at(path, "rows.0.stack")), "fetch_thumbnail < stage");
	assert_close(json_int_at(path, "rows.0.time_ns"), truth(workload, "slow_ns"));
	assert_string_equal(json_text_at(slow, "mostly_on"), "clock_nanosleep");
	assert_int_equal(json_int_at(row_named(threads, "encode"), "woken_by.0.tid"), truth(workload, "resize"));
	assert_int_equal(json_int_at(slow, "running_ns") + json_int_at(slow, "runnable_ns") +
				 json_int_at(slow, "blocked_ns") + json_int_at(slow, "unknown_ns"),
			 json_int_at(slow, "lifetime_ns"));
	/* Some kernels leave out a switch now and then, but never most of a thread's life. */
	assert_in_range(json_int_at(slow, "unknown_ns"), 0, json_int_at(slow, "lifetime_ns") / 20);
	assert_in_range(json_int_at(slow, "latency_p50_ns"), 1, json_int_at(slow, "latency_max_ns"));
	assert_in_range(json_int_at(slow, "stack_used_bytes"), 1, json_int_at(slow, "stack_size_bytes") - 1);
	assert_refused(tracectl("report", "critical-path", "capture", "--tid", "1"), 1, "thread 1 is not in");

	record_attached("twin", ALL_ZONES, ARGV(WORKLOAD("planted_pipeline"), "healthy"));
	assert_nothing_stands_out("twin");
	json_t *sleeps = row_named(tracectl_json("diff", "syscalls", "twin", "capture"), "clock_nanosleep");

	assert_true(json_number_value(json_at(sleeps, "before_per_second.count")) == 0);
	assert_true(json_number_value(json_at(sleeps, "change_per_second.count")) > 0);
}

static void leaked_bytes_agree_with_heaptrack(void **state)
{
	require_program("heaptrack");
	record_launched("capture", ARGV("--zones", "heap"), ARGV(WORKLOAD("planted_leak")));
	shell_ok("heaptrack -o peer %s && heaptrack_print -f peer.* --flamegraph-cost-type leaked -F leaked",
		 WORKLOAD("planted_leak"));
	int64_t theirs =
		strtoll(shell_ok("awk '/remember_session/ { sum += $NF } END { print sum }' leaked")->out, NULL, 10);

	assert_true(theirs > 0);
	assert_int_equal(json_int_at(tracectl_json("report", "heap", "capture"), "rows.0.live_bytes"), theirs);
}

static void syscall_counts_agree_with_strace(void **state)
{
	const char *const *command = ARGV("/bin/ls", "-lR", source_path("proto"), source_path("cli"));
	size_t compared = 0;

	require_program("strace");
	record_launched("capture", ARGV("--zones", "syscall"), command);
	run_ok(argv_join(ARGV("strace", "-c", "-U", "name,calls,errors", "-o", "peer"), command));
	json_t *report = tracectl_json("report", "syscalls", "capture");

	for (char *rest = file_text("peer"), *line; (line = strsep(&rest, "\n"));) {
		char *name = strsep(&line, " "), *end = NULL;
		int64_t calls = line ? strtoll(line, &end, 10) : 0;

		if (calls <= 0 || streq(name, "total"))
			continue;
		json_t *row = row_named(report, name);

		check(json_int_at(row, "count") == calls, "%s: %jd calls, not %jd", name,
		      (intmax_t)json_int_at(row, "count"), (intmax_t)calls);
		assert_int_equal(json_int_at(row, "errors"), strtoll(end, NULL, 10));
		compared++;
	}
	/* strace counts a call when it returns, which exit_group never does. */
	assert_int_equal(json_int_at(row_named(report, "exit_group"), "unfinished"), 1);
	assert_int_equal(row_count(report), compared + 1);
}

static void reports_need_neither_binaries_nor_privilege(void **state)
{
	static const char *const kinds[] = {"summary", "locks", "deadlock", "heap", "threads", "syscalls"};
	const char *before[ARRAY_SIZE(kinds)];
	const char *const *nobody =
		geteuid() ? NULL : ARGV("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups");

	require_program("setpriv");
	shell_ok("cp %s program && cp %s .", WORKLOAD("planted_lock"), TRACECTL);
	record_launched("capture", ALL_ZONES, ARGV("./program"));
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		before[i] = tracectl_ok("report", kinds[i], "capture")->out;
	assert_contains(before[1], "serve_request");
	shell_ok("rm program && chmod -R a+rX .");
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		assert_string_equal(run_ok(argv_join(nobody, ARGV("./tracectl", "report", kinds[i], "capture")))->out,
				    before[i]);
}

static void wrong_questions_are_refused(void **state)
{
	assert_refused(tracectl("report", "lock", "x"), 2, "did you mean 'locks'");
	assert_refused(tracectl("report", "locks"), 2, "needs a capture");
	assert_refused(tracectl("report", "locks", "-p", "1"), 2, "-p goes with");
	assert_refused(tracectl("report", "critical-path", "x"), 2, "needs one --tid");
	assert_refused(tracectl("report", "heap", "missing"), 1, "missing");
	assert_refused(tracectl("diff", "threads", "x", "y"), 2, "waits, locks, heap, syscalls");
}

LIVE_MAIN(LIVE_TEST(hot_lock_is_first_with_its_sleeping_holder), LIVE_TEST(leak_among_churn_is_exact),
	  LIVE_TEST(heap_after_a_loss_gives_bounds_and_accuses_nobody), LIVE_TEST(double_free_has_its_three_places),
	  LIVE_TEST(windows_and_threads_divide_a_report), LIVE_TEST(slow_stage_is_on_the_critical_path),
	  LIVE_TEST(leaked_bytes_agree_with_heaptrack), LIVE_TEST(syscall_counts_agree_with_strace),
	  LIVE_TEST(reports_need_neither_binaries_nor_privilege), LIVE_TEST(wrong_questions_are_refused))

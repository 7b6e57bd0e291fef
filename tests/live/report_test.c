/* The reports on real captures: planted faults and their healthy twins, and the answers of other tools. */
#include <dirent.h>

#include "tests/live/live.h"

#define ALL_ZONES ARGV("--zones", "sched,lockwait,syscall,pthread,heap")

#define assert_close(measured, expected)                                                    \
	check(llabs((int64_t)(measured) - (int64_t)(expected)) * 20 <= (int64_t)(expected), \
	      "%s is %jd, not within 5%% of %jd", #measured, (intmax_t)(measured), (intmax_t)(expected))

static size_t row_count(json_t *report)
{
	return json_array_size(json_at(report, "rows"));
}

static const char *joined(json_t *stack)
{
	const char *text = "";

	for (size_t i = 0; i < json_array_size(stack); i++)
		text = fmt("%s%s%s", text, i ? " < " : "", json_string_value(json_array_get(stack, i)));
	return text;
}

static json_t *row_named(json_t *report, const char *name)
{
	for (size_t i = 0; i < row_count(report); i++)
		if (streq(json_text_at(report, fmt("rows.%zu.name", i)), name))
			return json_at(report, fmt("rows.%zu", i));
	live_fail("no row is named %s", name);
}

static void assert_nothing_stands_out(const char *capture)
{
	check(row_count(tracectl_json("report", "summary", capture)) == 0, "a healthy program has findings:\n%s",
	      tracectl_ok("report", "summary", capture)->out);
}

/* How many of the process's threads are asleep in this syscall. */
static int threads_in(pid_t pid, int number)
{
	DIR *tasks = opendir(fmt("/proc/%d/task", pid));
	int count = 0;

	assert_non_null(tasks);
	for (struct dirent *task; (task = readdir(tasks));) {
		FILE *file = fopen(fmt("/proc/%d/task/%s/syscall", pid, task->d_name), "re");
		char line[32];

		count += file && task->d_name[0] != '.' && fgets(line, sizeof(line), file) &&
			 starts_with(line, fmt("%d ", number));
		if (file)
			fclose(file);
	}
	closedir(tasks);
	return count;
}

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
	assert_contains(tracectl_ok("report", "summary", "capture")->out, "hot_lock accounts for");

	record_attached("twin", ALL_ZONES, ARGV(WORKLOAD("planted_lock"), "healthy"));
	assert_nothing_stands_out("twin");
	assert_string_equal(json_text_at(tracectl_json("diff", "locks", "twin", "capture"), "rows.0.name"), "hot_lock");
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

	assert_contains(tracectl_ok("report", "deadlock", "-p", fmt("%d", workload->pid))->out, "No deadlock.");
	record_launched("timeout", ALL_ZONES, ARGV(WORKLOAD("planted_deadlock"), "timeout"));
	assert_int_equal(row_count(tracectl_json("report", "deadlock", "timeout")), 0);
}

static void inversion_is_found_unless_gated(void **state)
{
	record_launched("capture", ALL_ZONES, ARGV(WORKLOAD("planted_deadlock"), "inversion"));
	assert_contains(tracectl_ok("report", "deadlock", "capture")->out,
			"held ledger_b and took ledger_a in take_both");
	record_launched("twin", ALL_ZONES, ARGV(WORKLOAD("planted_deadlock"), "gated"));
	assert_nothing_stands_out("twin");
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
	assert_contains(tracectl_ok("report", "locks", "capture")->out, "No answer: the lockwait zone was off");

	record_attached("twin", ARGV("--zones", "heap"), ARGV(WORKLOAD("planted_leak"), "healthy"));
	assert_int_equal(json_int_at(tracectl_json("report", "heap", "twin"), "live_bytes"), 0);
	assert_nothing_stands_out("twin");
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
				 json_int_at(slow, "blocked_ns"),
			 json_int_at(slow, "lifetime_ns"));
	assert_in_range(json_int_at(slow, "stack_used_bytes"), 1, json_int_at(slow, "stack_size_bytes") - 1);
	assert_refused(tracectl("report", "critical-path", "capture", "--tid", "1"), 1, "thread 1 is not in");

	record_attached("twin", ALL_ZONES, ARGV(WORKLOAD("planted_pipeline"), "healthy"));
	assert_nothing_stands_out("twin");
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
	assert_refused(tracectl("diff", "threads", "x", "y"), 2, "locks, heap, syscalls");
}

LIVE_MAIN(LIVE_TEST(hot_lock_is_first_with_its_sleeping_holder), LIVE_TEST(deadlock_from_before_the_attach_is_found),
	  LIVE_TEST(deadlock_outlives_the_killing_of_its_process), LIVE_TEST(lock_of_an_exited_thread_is_found),
	  LIVE_TEST(waits_that_can_end_are_no_deadlock), LIVE_TEST(inversion_is_found_unless_gated),
	  LIVE_TEST(leak_among_churn_is_exact), LIVE_TEST(slow_stage_is_on_the_critical_path),
	  LIVE_TEST(leaked_bytes_agree_with_heaptrack), LIVE_TEST(syscall_counts_agree_with_strace),
	  LIVE_TEST(reports_need_neither_binaries_nor_privilege), LIVE_TEST(wrong_questions_are_refused))

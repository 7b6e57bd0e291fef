/* CPython's frames and locks. TRACERD_TEST_PYTHON names another interpreter than Debian's. */
#include <sys/syscall.h>

#include "tests/harness/answers.h"

#define WAITS ARGV("--zones", "sched,lockwait,profile,counters")

static const char *python(void)
{
	const char *program = getenv("TRACERD_TEST_PYTHON") ?: "/usr/bin/python3";

	require_program(program);
	return program;
}

static struct process *service(const char *mode)
{
	return workload_start(ARGV(python(), source_path("tests/workloads/runtimes/service.py"), mode));
}

static json_t *first_finding(const char *cause)
{
	struct process *report = tracectl("report", "summary", "capture", "--json");
	json_t *finding = json_find(parse_json(report->out), "rows.0");

	check(finding && streq(json_text_at(finding, "cause"), cause), "the first cause is not %s:\n%s", cause,
	      tracectl("report", "summary", "capture")->out);
	return finding;
}

static const char *text_of(json_t *json)
{
	return at_test_end(free, json_dumps(json, JSON_COMPACT));
}

/* The Python frames, as faulthandler prints them. */
static const char *as_traceback(const struct reader *reader, const struct entry *entry)
{
	const struct stack *stack = dictionary_stack(reader_dictionary(reader), entry->stack);
	const char *text = "";

	for (uint32_t i = 0; stack && i < stack->depth; i++) {
		const struct location *frame = dictionary_location(reader_dictionary(reader), stack->frames[i]);
		const char *dot = frame->symbol ? strrchr(frame->symbol, '.') : NULL;

		if (frame->kind == FRAME_KIND_INTERPRETED)
			text = fmt("%s  File \"%s\", line %u in %s\n", text, frame->file, frame->line,
				   dot ? dot + 1 : frame->symbol);
	}
	return text;
}

static void stacks_agree_with_faulthandler(void **state)
{
	struct process *target = service("parked");
	struct reader *reader;
	unsigned agreed = 0;

	WAIT_UNTIL(threads_in(target->pid, SYS_clock_nanosleep) + threads_in(target->pid, SYS_pselect6) == 4);
	record_until(target, WAITS, EV_SYNC_THREAD, 5);
	reader = capture_open("capture");
	ENTRY_FOREACH(entry, reader) {
		if (entry->type != EV_SYNC_THREAD || entry->tid == (uint32_t)target->pid || !entry->stack)
			continue;
		assert_contains(target->out, fmt("(most recent call first):\n%s\n", as_traceback(reader, entry)));
		assert_false(dictionary_stack(reader_dictionary(reader), entry->stack)->incomplete);
		/* Each Python frame is where its native call was, so the thread's start comes last. */
		assert_contains(entry_stack(reader, entry), "_bootstrap <");
		agreed++;
	}
	assert_int_equal(agreed, 4);
}

static void names_need_not_be_ascii(void **state)
{
	struct process *target = service("names");

	WAIT_UNTIL(threads_in(target->pid, SYS_clock_nanosleep) + threads_in(target->pid, SYS_pselect6) == 1);
	record_until(target, WAITS, EV_SYNC_THREAD, 2);
	const char *dump = tracectl_ok("dump", "capture", "--type", "SYNC_THREAD", "--json")->out;

	assert_contains(dump, "größe");
	assert_contains(dump, "计算");
	assert_contains(dump, "𠮷");
}

static void samples_are_complete_and_named(void **state)
{
	struct reader *reader;
	unsigned all = 0, good = 0;

	record_until(service("busy"), ARGV("--zones", "profile", "--frequency", "999"), EV_CPU_SAMPLE, 500);
	reader = capture_open("capture");
	ENTRY_FOREACH(entry, reader) {
		if (entry->type != EV_CPU_SAMPLE)
			continue;
		const char *text = entry_stack(reader, entry);

		all++;
		good += strstr(text, "encode_orders") && strstr(text, "_bootstrap <") && !strstr(text, "[unknown") &&
			!dictionary_stack(reader_dictionary(reader), entry->stack)->incomplete;
	}
	print_message("%u of %u samples\n", good, all);
	assert_true(good * 100 >= all * 98);
	assert_string_equal(warnings_of(summary_of("capture")), "");
}

static bool has_waited_in(const char *function)
{
	pass_time(100);
	return strstr(tracectl("dump", "capture", "--type", "SWITCH_OUT", "--json")->out, function);
}

/* The interpreter is not there yet when the launcher lets the program go. */
static void a_launched_program_and_its_child_have_frames(void **state)
{
	require_bpf();
	file_write("family.py", "import os, select\n"
				"def input_has_ended(): return select.select([0], [], [], 0.02)[0]\n"
				"def in_child():\n"
				"  while not input_has_ended(): pass\n"
				"def in_parent():\n"
				"  while not input_has_ended(): pass\n"
				"print('ready', flush=True)\n"
				"in_parent() if os.fork() else in_child()\n");
	struct process *recorder = workload_start(
		ARGV(TRACECTL, "record", "-o", "capture", "--zones", "sched", "--", python(), "-IS", "family.py"));

	WAIT_UNTIL(has_waited_in("in_parent") && has_waited_in("in_child"));
	process_wait_ok(recorder);
}

static void the_gil_is_named_with_its_holder(void **state)
{
	record_until(service("gil"), WAITS, EV_CPU_SAMPLE, 100);
	json_t *gil = row_named(tracectl_json("report", "locks", "capture"), "the GIL");

	assert_string_equal(json_text_at(gil, "kind"), "gil");
	assert_contains(text_of(json_at(gil, "waiters")), "answer_pings");
	assert_contains(text_of(json_at(gil, "holder_activity")), "score_documents");
}

static void a_contended_lock_has_its_sleeping_holder(void **state)
{
	record_until(service("contended"), WAITS, EV_LOCK_WAIT_END, 150);
	json_t *finding = first_finding("lock");

	assert_contains(text_of(finding), "threading.Lock");
	assert_contains(joined(json_at(finding, "stack")), "look_up");
	assert_contains(text_of(finding), "refresh");
}

static void record_crossed(const char *mode, enum event_type type, uint64_t count)
{
	struct process *target = service(mode);

	WAIT_UNTIL(threads_in(target->pid, SYS_futex) == 2);
	record_until(target, WAITS, type, count);
}

static void rlocks_have_owners_and_so_cycles(void **state)
{
	record_crossed("rlocks", EV_LOCK_HOLDER, 2);
	struct process *report = tracectl("report", "deadlock", "capture");

	assert_int_equal(report->status, 3);
	assert_contains(report->out, "threading.RLock");
	assert_contains(report->out, "transfer");
	assert_contains(report->out, "reconcile");
}

static void crossed_locks_are_a_hang(void **state)
{
	record_crossed("locks", EV_PROCESS_COUNTERS, 9);
	const char *finding = text_of(first_finding("hang"));

	assert_contains(finding, "transfer");
	assert_contains(finding, "reconcile");
}

static void queues_events_and_pools_are_idle(void **state)
{
	record_until(service("idle"), WAITS, EV_PROCESS_COUNTERS, 9);
	ENTRY_FOREACH(entry, capture_open("capture"))
		if (entry->type == EV_SYNC_WAIT && entry->as.SYNC_WAIT.kind == LOCK_MUTEX)
			live_fail("an idle thread waits for a lock in %s", entry_stack(reader_, entry));
	assert_lacks(tracectl_ok("report", "summary", "capture")->out, "Hang");
}

static void growth_has_python_frames(void **state)
{
	record_until(service("growing"), ARGV("--zones", "growth,counters"), EV_PAGES_MADE, 50);
	assert_contains(tracectl_ok("report", "growth", "capture")->out, "remember_visits (service.py:");
}

static void other_versions_keep_their_native_frames(void **state)
{
	const char *const cases[][2] = {{"0", "this one is older"}, {"31400f0", "this one is newer"}};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *name = fmt("capture%zu", i);

		record_attached(name, WAITS, ARGV(WORKLOAD("false_python"), cases[i][0]));
		assert_contains(warnings_of(summary_of(name)), "Python frames are left out, because only CPython 3.9");
		assert_contains(warnings_of(summary_of(name)), cases[i][1]);
		assert_contains(tracectl_ok("dump", name, "--type", "SYNC_THREAD", "--json")->out,
				"PyEval_EvalFrameEx");
	}
}

static void an_unknown_layout_gets_a_warning(void **state)
{
	struct process *target = workload_start(ARGV(WORKLOAD("false_python"), "30b00f0"));

	attach("capture", WAITS, target->pid);
	WAIT_UNTIL((pass_time(100), strstr(warnings_of(summary_of("capture")), "Python frames are left out, because")));
}

LIVE_MAIN(LIVE_TEST(an_unknown_layout_gets_a_warning), LIVE_TEST(stacks_agree_with_faulthandler),
	  LIVE_TEST(names_need_not_be_ascii), LIVE_TEST(samples_are_complete_and_named),
	  LIVE_TEST(a_launched_program_and_its_child_have_frames), LIVE_TEST(the_gil_is_named_with_its_holder),
	  LIVE_TEST(a_contended_lock_has_its_sleeping_holder), LIVE_TEST(rlocks_have_owners_and_so_cycles),
	  LIVE_TEST(crossed_locks_are_a_hang), LIVE_TEST(queues_events_and_pools_are_idle),
	  LIVE_TEST(growth_has_python_frames), LIVE_TEST(other_versions_keep_their_native_frames))

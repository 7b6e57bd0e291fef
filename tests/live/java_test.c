/* HotSpot's frames, locks and pauses. TRACERD_TEST_JAVA names another `java` than Debian's. */
#include <libgen.h>

#include "proto/events.h"
#include "tests/harness/answers.h"

#define WAITS ARGV("--zones", "sched,lockwait,profile,counters")
#define SAMPLES ARGV("--zones", "profile", "--frequency", "999")
#define RESTING_THREADS 3

static const char *java(void)
{
	const char *program = getenv("TRACERD_TEST_JAVA") ?: "/usr/bin/java";

	require_program(program);
	return at_test_end(free, realpath(program, NULL));
}

static const char *const *shop_command(const char *const *options, const char *mode)
{
	return argv_join(argv_join(ARGV(java(), "-Xmx256m", "-XX:+PerfDisableSharedMem"), options),
			 ARGV("-cp", WORKLOAD("java"), "Shop", mode));
}

static struct process *shop(const char *const *options, const char *mode)
{
	return workload_start(shop_command(options, mode));
}

static bool accepts(const char *const *options)
{
	return run(argv_join(argv_join(ARGV(java()), options), ARGV("-version")))->status == 0;
}

/* Returns the capture's path. It ends the target once it has that many entries of the type. */
static const char *record(struct process *target, const char *const *settings, enum event_type type, uint64_t count)
{
	const char *capture = fmt("capture%d", target->pid);

	attach(capture, settings, target->pid);
	WAIT_UNTIL((pass_time(200), summary_of(capture)->counts[type] >= count));
	detach(capture);
	process_wait_ok(target);
	return capture;
}

/* The first finding with that cause, as JSON. On a loaded machine a shortage of CPU may come before it. */
static const char *finding(const char *capture, const char *cause)
{
	json_t *summary = parse_json(tracectl("report", "summary", capture, "--json")->out);

	return at_test_end(free, json_dumps(row_with(summary, "cause", cause), JSON_COMPACT));
}

static bool is_java(const struct location *location)
{
	return location->kind == FRAME_KIND_INTERPRETED || location->kind == FRAME_KIND_JIT;
}

/* The JVM's own account leaves out what it has generated, in some versions. */
static bool is_generated(const char *method)
{
	return strstr(method, "$$Lambda") || starts_with(method, "java.lang.invoke.") || starts_with(method, "Stub:") ||
	       starts_with(method, "jdk.internal.reflect.") || strstr(method, "Thread.runWith");
}

static const char *frame_line(const char *method, const char *file, uint32_t line)
{
	return is_generated(method) ? "" : fmt("%s %s\n", method, file ? fmt("%s:%u", file, line) : "Native Method");
}

static const char *recorded_frames(const struct dictionary *dictionary, const struct stack *stack)
{
	const char *text = "";

	for (uint32_t i = 0; i < stack->depth; i++) {
		const struct location *at = dictionary_location(dictionary, stack->frames[i]);

		for (uint32_t k = 0; is_java(at) && k < at->inlined_count; k++)
			text = fmt("%s%s", text,
				   frame_line(at->inlined[k].function, at->inlined[k].file, at->inlined[k].line));
		if (is_java(at))
			text = fmt("%s%s", text, frame_line(at->symbol, at->file, at->line));
	}
	return text;
}

/* jstack prints "\tat METHOD(MODULE/FILE:LINE)". */
static const char *dumped_frames(const char *dump, const char *thread)
{
	const char *start = strstr(dump, fmt("\"%s\"", thread)), *text = "";

	check(start, "%s is missing from:\n%s", thread, dump);
	char *lines = fmt("%.*s", (int)(strstr(start, "\n\n") - start), start);

	for (char *line; (line = strsep(&lines, "\n"));) {
		char *place = strchr(line, '(');

		if (!starts_with(line, "\tat ") || !place)
			continue;
		*place++ = '\0';
		place[strlen(place) - 1] = '\0';
		if (!is_generated(line + strlen("\tat ")))
			text = fmt("%s%s %s\n", text, line + strlen("\tat "),
				   strchr(place, '/') ? strchr(place, '/') + 1 : place);
	}
	return text;
}

/* Returns how many frames were inlined. */
static unsigned compare_with_jstack(struct process *target)
{
	const char *dump = run_ok(ARGV(fmt("%s/jstack", dirname(fmt("%s", java()))), fmt("%d", target->pid)))->out;
	struct reader *reader = capture_open(record(target, WAITS, EV_SYNC_END, 1));
	const struct dictionary *dictionary = reader_dictionary(reader);
	unsigned agreed = 0, inlined = 0;

	ENTRY_FOREACH(entry, reader) {
		if (entry->type != EV_SYNC_THREAD || !starts_with(entry_text(entry, 0), "rests-"))
			continue;
		const struct stack *stack = dictionary_stack(dictionary, entry->stack);

		assert_non_null(stack);
		assert_string_equal(recorded_frames(dictionary, stack), dumped_frames(dump, entry_text(entry, 0)));
		assert_false(stack->incomplete);
		for (uint32_t i = 0; i < stack->depth; i++) {
			const struct location *at = dictionary_location(dictionary, stack->frames[i]);

			inlined += is_java(at) ? at->inlined_count : 0;
		}
		agreed++;
	}
	assert_int_equal(agreed, RESTING_THREADS);
	return inlined;
}

static void interpreted_frames_agree_with_jstack(void **state)
{
	require_full();
	assert_int_equal(compare_with_jstack(shop(ARGV("-Xint"), "parked")), 0);
}

static void compiled_frames_agree_with_jstack(void **state)
{
	assert_true(compare_with_jstack(shop(ARGV("-Xbatch"), "parked")) > 0);
}

static void deoptimised_frames_agree_with_jstack(void **state)
{
	struct process *target =
		shop(ARGV("-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:+PrintCompilation"), "deoptimised");

	assert_true(compare_with_jstack(target) > 0);
	assert_contains(target->out, "Shop::descend (14 bytes)   made not entrant");
}

static void check_samples(const char *const *options)
{
	struct process *target = shop(options, "busy");
	const char *capture = record(target, SAMPLES, EV_CPU_SAMPLE, 1500);
	struct reader *reader = capture_open(capture);
	unsigned all = 0, good = 0;
	uint32_t busy = 0;

	ENTRY_FOREACH(entry, reader) {
		if ((entry->type == EV_SYNC_THREAD || entry->type == EV_THREAD_NAME) &&
		    streq(entry_text(entry, 0), "busy"))
			busy = entry->tid;
		if (entry->type != EV_CPU_SAMPLE || entry->tid != busy)
			continue;
		const char *text = entry_stack(reader, entry);

		all++;
		good += strstr(text, "java.lang.Thread.run <") && !strstr(text, "[unknown") &&
			!dictionary_stack(reader_dictionary(reader), entry->stack)->incomplete;
	}
	print_message("%u of %u samples\n", good, all);
	assert_true(all >= 100 && good * 100 >= all * 98);
	assert_contains(tracectl_ok("report", "cpu", capture, "--json")->out, "Shop.settleOrders");
}

/* The capture begins while the code is still being compiled. */
static void samples_are_complete_and_named(void **state)
{
	check_samples(NULL);
}

static void an_inlined_loop_has_its_own_time(void **state)
{
	unsigned all = 0, inlined = 0;
	const char *const *options = ARGV("-Xbatch", "-XX:+UseG1GC", "-XX:CompileCommand=inline,Shop::findOrder");

	ENTRY_FOREACH(entry, capture_open(record(shop(options, "search"), SAMPLES, EV_CPU_SAMPLE, 300))) {
		const struct dictionary *dictionary = reader_dictionary(reader_);
		const struct stack *stack = dictionary_stack(dictionary, entry->stack);
		const struct location *top = stack ? dictionary_location(dictionary, stack->frames[0]) : NULL;

		if (entry->type != EV_CPU_SAMPLE || !top || !is_java(top))
			continue;
		all++;
		for (uint32_t i = 0; i < top->inlined_count; i++)
			inlined += streq(top->inlined[i].function, "Shop.findOrder");
	}
	print_message("%u of %u samples\n", inlined, all);
	assert_true(all >= 50 && inlined * 10 >= all * 9);
}

static void virtual_threads_have_all_their_frames(void **state)
{
	unsigned all = 0, good = 0;

	require_full();
	if (!accepts(ARGV("-XX:+UnlockExperimentalVMOptions", "-XX:+VMContinuations")))
		live_skip("this JVM has no virtual threads");
	ENTRY_FOREACH(entry, capture_open(record(shop(NULL, "virtual"), SAMPLES, EV_CPU_SAMPLE, 1500))) {
		const char *text = entry->type == EV_CPU_SAMPLE ? entry_stack(reader_, entry) : "";

		if (!strstr(text, "Shop.settleOrders"))
			continue;
		all++;
		good += strstr(text, "jdk.internal.vm.Continuation.enter") && !strstr(text, "[unknown") &&
			!dictionary_stack(reader_dictionary(reader_), entry->stack)->incomplete;
	}
	print_message("%u of %u samples\n", good, all);
	assert_true(all >= 100 && good * 100 >= all * 98);
}

static void check_contention(const char *const *options, const char *mode, const char *lock, const char *waiter,
			     const char *holder)
{
	const char *text = finding(record(shop(options, mode), WAITS, EV_LOCK_WAIT_END, 200), "lock");

	assert_contains(text, fmt("\"%s\"", lock));
	assert_contains(text, waiter);
	assert_contains(text, holder);
}

static void a_contended_monitor_has_its_sleeping_holder(void **state)
{
	check_contention(NULL, "monitor", "Shop.prices", "Shop.größe_计算_𠮷", "Shop.reloadPrices");
}

static void so_has_a_reentrant_lock(void **state)
{
	check_contention(NULL, "reentrant", "Shop.stock", "Shop.reserve", "Shop.countStock");
}

static void so_has_a_read_write_lock(void **state)
{
	require_full();
	check_contention(NULL, "read-write", "Shop.catalog", "Shop.reserve", "Shop.countStock");
}

static void check_deadlock(const char *const *options, const char *mode, const char *first, const char *second)
{
	struct process *target = shop(options, mode);
	const char *capture = fmt("capture%d", target->pid);
	struct process *report;

	attach(capture, WAITS, target->pid);
	WAIT_UNTIL((pass_time(200), report = tracectl("report", "deadlock", capture))->status == 3);
	detach(capture);
	process_wait_ok(target);
	assert_contains(report->out, "Deadlock: 2 threads, 2 ");
	assert_contains(report->out, fmt("holds %s, waits for %s", first, second));
	assert_contains(report->out, "forward/");
	assert_contains(report->out, "backward/");
	assert_contains(report->out, "Shop.credit");
}

static void crossed_monitors_are_a_deadlock(void **state)
{
	check_deadlock(NULL, "crossed-monitors", "Shop.prices", "the monitor of Shop$Account 0x");
}

static void crossed_locks_are_a_deadlock(void **state)
{
	check_deadlock(NULL, "crossed-locks", "Shop.stock", "ReentrantLock 0x");
}

/* Each changes how objects refer to each other, how a monitor names its owner, or the frames of compiled code. */
static void other_options_change_nothing(void **state)
{
	const char *const *const options[] = {
		ARGV("-XX:+UseSerialGC", "-XX:+PreserveFramePointer"),
		ARGV("-XX:+UseParallelGC", "-XX:-UseCompressedOops", "-XX:-TieredCompilation"),
		ARGV("-XX:+UseG1GC", "-XX:-UseCompressedClassPointers", "-Xshare:off"),
		ARGV("-Xmx40g", "-XX:ObjectAlignmentInBytes=16", "-XX:TieredStopAtLevel=1"),
		ARGV("-XX:+UnlockExperimentalVMOptions", "-XX:+UseZGC"),
		ARGV("-XX:+UseZGC", "-XX:+ZGenerational"),
		ARGV("-XX:+UseShenandoahGC"),
		ARGV("-XX:+UseCompactObjectHeaders"),
		ARGV("-XX:+UnlockExperimentalVMOptions", "-XX:LockingMode=1"),
		ARGV("-XX:+UnlockExperimentalVMOptions", "-XX:LockingMode=2"),
	};

	require_full();
	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		if (!accepts(options[i]))
			continue;
		print_message("%s %s\n", options[i][0], options[i][1] ?: "");
		check_deadlock(options[i], "crossed-both", "Shop.class", "Shop.stock");
		if (i < 7)
			check_samples(options[i]);
	}
}

/* The JVM's log has a line for each pause, and those of the capture are a run of them. */
static void pauses_are_stalls(void **state)
{
	const char *capture = record(shop(ARGV("-Xlog:gc:file=gc.log"), "pauses"), WAITS, EV_PROCESS_COUNTERS, 8);
	const char *text = finding(capture, "stall");
	double logged_ms = 0, recorded_ms = 0;
	uint64_t logged = 0, recorded = 0;

	assert_contains(text, "the garbage collector paused java");
	assert_contains(text, "Shop.tidyUp");
	for (const char *at = file_text("gc.log"); (at = strstr(at, "M) ")); at++, logged++)
		logged_ms += strtod(at + strlen("M) "), NULL);
	ENTRY_FOREACH(entry, capture_open(capture)) {
		if (entry->type != EV_COLLECTOR_PAUSE || !streq(entry_text(entry, 0), "full"))
			continue;
		assert_false(entry->as.COLLECTOR_PAUSE.is_estimated);
		recorded += entry->as.COLLECTOR_PAUSE.count;
		recorded_ms += (double)entry->as.COLLECTOR_PAUSE.time / NS_PER_MS;
	}
	print_message("%.0f of %.0f ms\n", recorded_ms, logged_ms);
	assert_in_range(recorded, 1, logged);
	assert_true(recorded_ms <= logged_ms * 1.5);
	assert_contains(text, "caused by System.gc()");
}

static void without_counters_pauses_are_estimated(void **state)
{
	require_full();
	const char *capture = record(shop(ARGV("-XX:-UsePerfData"), "pauses"), WAITS, EV_PROCESS_COUNTERS, 8);

	assert_contains(finding(capture, "stall"), "for up to about");
}

static void pools_and_the_jvms_own_threads_are_idle(void **state)
{
	const char *capture = record(shop(NULL, "idle"), WAITS, EV_PROCESS_COUNTERS, 9);
	const char *summary = tracectl_ok("report", "summary", capture)->out;
	unsigned waits = 0;

	ENTRY_FOREACH(entry, capture_open(capture)) {
		if (entry->type != EV_SYNC_WAIT || !strstr(entry_stack(reader_, entry), "java.lang.Thread.run"))
			continue;
		check(!lock_kind_contends(entry->as.SYNC_WAIT.kind), "an idle thread waits for a lock in %s",
		      entry_stack(reader_, entry));
		waits++;
	}
	assert_true(waits >= 9);
	assert_lacks(summary, "Hang");
	assert_lacks(summary, "Lock");
	assert_lacks(summary, "Stall");
}

/* The JVM is not there yet when the launcher lets the program go. */
static void a_launched_jvm_has_frames(void **state)
{
	require_full();
	require_bpf();
	struct process *recorder = spawn(argv_join(ARGV(TRACECTL, "record", "-o", "capture", "--zones", "sched", "--"),
						   shop_command(NULL, "monitor")));

	process_expect(recorder, "ready");
	WAIT_UNTIL((pass_time(200),
		    strstr(tracectl("dump", "capture", "--type", "SWITCH_OUT", "--json")->out, "Shop.reloadPrices")));
	process_wait_ok(recorder);
}

static void other_versions_keep_their_native_frames(void **state)
{
	const char *const cases[][2] = {
		{"29", "only HotSpot 11, 17, 21 and 25 can be read, and this one is 29"},
		{"17", "this build of HotSpot 17 does not describe CodeCache::_heaps"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *name = fmt("capture%zu", i);

		record_attached(name, WAITS, ARGV(WORKLOAD("false_java"), cases[i][0]));
		assert_contains(warnings_of(summary_of(name)),
				fmt("Java frames are left out, because %s", cases[i][1]));
		assert_contains(tracectl_ok("dump", name, "--type", "SYNC_THREAD", "--json")->out, "JavaMain");
	}
}

LIVE_MAIN(LIVE_TEST(interpreted_frames_agree_with_jstack), LIVE_TEST(compiled_frames_agree_with_jstack),
	  LIVE_TEST(deoptimised_frames_agree_with_jstack), LIVE_TEST(samples_are_complete_and_named),
	  LIVE_TEST(an_inlined_loop_has_its_own_time), LIVE_TEST(virtual_threads_have_all_their_frames),
	  LIVE_TEST(a_contended_monitor_has_its_sleeping_holder), LIVE_TEST(so_has_a_reentrant_lock),
	  LIVE_TEST(so_has_a_read_write_lock), LIVE_TEST(crossed_monitors_are_a_deadlock),
	  LIVE_TEST(crossed_locks_are_a_deadlock), LIVE_TEST(other_options_change_nothing),
	  LIVE_TEST(pauses_are_stalls), LIVE_TEST(without_counters_pauses_are_estimated),
	  LIVE_TEST(pools_and_the_jvms_own_threads_are_idle), LIVE_TEST(a_launched_jvm_has_frames),
	  LIVE_TEST(other_versions_keep_their_native_frames))

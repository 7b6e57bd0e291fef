/* node's JavaScript frames. TRACERD_TEST_NODE names another node than the system's. */
#include <sys/syscall.h>

#include "lib/base/map.h"
#include "tests/harness/answers.h"

#define WAITS ARGV("--zones", "sched,lockwait,profile,counters")
#define SAMPLES ARGV("--zones", "profile", "--frequency", "999")
#define SCRIPT(name) source_path("tests/workloads/runtimes/" name)

static const char *node(void)
{
	const char *program = getenv("TRACERD_TEST_NODE") ?: "node";

	require_program(program);
	return program;
}

static struct process *service(const char *mode)
{
	return workload_start(ARGV(node(), SCRIPT("service.js"), mode));
}

struct frame {
	struct inlined_frame place;
	const char *how; /* "inlined", "jit" or "interpreted" */
};

struct frames {
	VEC(struct frame) all;
	bool is_complete, has_bare_address;
};

static void frames_free(struct frames *frames)
{
	vec_free(&frames->all);
}

static void add_frame(struct frames *frames, struct inlined_frame place, const char *how)
{
	place.file = place.file ?: "";
	vec_push(&frames->all, (struct frame){.place = place, .how = how});
}

/* The JavaScript frames of an entry, innermost first. */
static struct frames frames_of(const struct reader *reader, const struct entry *entry)
{
	const struct stack *stack = dictionary_stack(reader_dictionary(reader), entry->stack);
	struct frames frames = {.is_complete = stack && !stack->incomplete};

	for (uint32_t i = 0; stack && i < stack->depth; i++) {
		const struct location *at = dictionary_location(reader_dictionary(reader), stack->frames[i]);

		frames.has_bare_address |= !at->image && !at->symbol && at->kind != FRAME_KIND_KERNEL;
		if (!at->symbol || (at->kind != FRAME_KIND_INTERPRETED && at->kind != FRAME_KIND_JIT))
			continue;
		for (uint32_t j = 0; j < at->inlined_count; j++)
			add_frame(&frames, at->inlined[j], "inlined");
		add_frame(&frames, (struct inlined_frame){.function = at->symbol, .file = at->file, .line = at->line},
			  frame_kind_name(at->kind));
	}
	return frames;
}

static bool has_function(const struct frames *frames, const char *name)
{
	VEC_FOREACH(frame, &frames->all)
		if (streq(frame->place.function, name))
			return true;
	return false;
}

/* As parked.js prints what Error().stack has. */
static const char *as_error_stack(const struct frames *frames)
{
	const char *text = "";

	VEC_FOREACH(frame, &frames->all) {
		const struct inlined_frame *at = &frame->place;

		if (!streq(at->file, "<builtin>"))
			text = fmt("%s%s %s:%u;", text, at->function[0] == '<' ? "" : at->function, at->file, at->line);
	}
	return fmt("[%s]\n", text);
}

/* Checks each stack in `park` that entries of this type have. Returns how many threads had one. */
static size_t compare_parked(const struct process *target, enum event_type type, const char **kinds)
{
	_cleanup_(map_free) struct map threads = MAP_OF(bool);
	struct reader *reader = capture_open("capture");

	ENTRY_FOREACH(entry, reader) {
		_cleanup_(frames_free) struct frames frames = frames_of(reader, entry);

		if (entry->type != type || !has_function(&frames, "park"))
			continue;
		assert_contains(target->out, as_error_stack(&frames));
		assert_true(frames.is_complete);
		assert_false(frames.has_bare_address);
		VEC_FOREACH(frame, &frames.all)
			*kinds = fmt("%s%s %s\n", *kinds, frame->how, frame->place.function);
		map_put(&threads, entry->tid, NULL);
	}
	return threads.count;
}

static size_t count_parked(const struct process *target, enum event_type type)
{
	const char *kinds = "";

	pass_time(200);
	return compare_parked(target, type, &kinds);
}

/* A thread that waits already is walked by another program than one that begins to wait. */
static void stacks_agree_with_error_stack(void **state)
{
	/* Maglev's code has no lines. node 18 does not know the option. */
	const char *const *options =
		run(ARGV(node(), "--no-maglev", "-e", "0"))->status == 0 ? ARGV("--no-maglev") : NULL;
	struct process *target =
		spawn(argv_join(argv_join(ARGV(node()), options),
				ARGV("--allow-natives-syntax", "--no-concurrent-osr", SCRIPT("parked.js"))));
	const char *kinds = "";

	process_expect(target, "cases=");
	size_t cases = truth(target, "cases");

	WAIT_UNTIL((pass_time(50), count_lines(target->out) == 1 + cases));
	attach("capture", ARGV("--zones", "sched"), target->pid);
	WAIT_UNTIL((process_send(target, "\n"), count_parked(target, EV_SWITCH_OUT) == cases));
	detach("capture");
	assert_int_equal(compare_parked(target, EV_SYNC_THREAD, &kinds), cases);
	assert_contains(kinds, "interpreted largeInterpreted\n");
	assert_contains(kinds, "jit largeBaseline\n");
	assert_contains(kinds, "inlined innermostInlined\ninlined middleInlined\njit outerOptimised\n");
	assert_contains(kinds, "jit longLoop\n");
	assert_contains(kinds, "interpreted map\n");
	assert_contains(kinds, "interpreted 𠮷\ninterpreted 计算\ninterpreted größe\n");
}

/* One that has V8 in a library is left as it is. Debian's is stripped already. */
static const char *stripped_node(void)
{
	if (shell("nm -D --defined-only \"$(command -v '%s')\" | grep -q v8dbg_SmiTag", node())->status != 0)
		return node();
	shell_ok("strip -o node \"$(command -v '%s')\"", node());
	return "./node";
}

static void samples_are_complete_and_named(void **state)
{
	struct process *target = workload_start(ARGV(stripped_node(), SCRIPT("service.js"), "busy"));
	unsigned all = 0, good = 0, at_work = 0;
	struct reader *reader;

	record_until(target, SAMPLES, EV_CPU_SAMPLE, 1500);
	reader = capture_open("capture");
	ENTRY_FOREACH(entry, reader) {
		if (entry->type != EV_CPU_SAMPLE)
			continue;
		_cleanup_(frames_free) struct frames frames = frames_of(reader, entry);

		all++;
		good += frames.is_complete && !frames.has_bare_address &&
			!has_function(&frames, "[unknown JavaScript code]");
		at_work += (has_function(&frames, "turn") || has_function(&frames, INLINED_LEFT_OUT)) &&
			   has_function(&frames, "processImmediate");
	}
	print_message("%u of %u samples, %u at work\n", good, all, at_work);
	assert_true(good * 100 >= all * 98);
	assert_true(at_work > all / 3);
}

/* Functions are made and moved all the time, and others take their places. */
static void check_names_under_collection(const char *mode)
{
	struct process *target =
		workload_start(ARGV(node(), "--expose-gc", "--stress-compaction", SCRIPT("service.js"), mode));
	struct reader *reader;
	unsigned named = 0;

	record_until(target, SAMPLES, EV_CPU_SAMPLE, 1500);
	reader = capture_open("capture");
	ENTRY_FOREACH(entry, reader) {
		_cleanup_(frames_free) struct frames frames = frames_of(reader, entry);

		VEC_FOREACH(frame, &frames.all) {
			const struct inlined_frame *at = &frame->place;

			if (!starts_with(at->file, "made_") || streq(at->function, "<module>")) {
				check(!starts_with(at->function, "made_"), "%s is not in %s", at->function, at->file);
				continue;
			}
			assert_string_equal(at->file, fmt("%s.js", at->function));
			assert_true(at->line == 0 ||
				    at->line == strtoul(at->file + strlen("made_"), NULL, 10) % 50 + 1);
			named++;
		}
	}
	print_message("%u named\n", named);
	assert_true(named > 0);
}

static void moved_functions_get_no_wrong_name(void **state)
{
	check_names_under_collection("moved");
}

static void freed_scripts_get_no_wrong_name(void **state)
{
	require_full();
	check_names_under_collection("freed");
}

static void a_regular_expression_is_a_frame(void **state)
{
	record_until(service("backtrack"), SAMPLES, EV_CPU_SAMPLE, 200);
	const char *stacks = tracectl_ok("report", "cpu", "capture", "--full", "--top", "1")->out;

	assert_contains(stacks, "[regular expression]");
	assert_contains(stacks, "validate (service.js:");
}

/* Has the service stall three times in the job that the mode names. */
static void check_stall(const char *mode, const char *frame)
{
	struct process *target = service(mode);
	json_t *findings, *finding;
	size_t i;

	attach("capture", WAITS, target->pid);
	process_send(target, "go\n");
	process_expect(target, "done");
	detach("capture");
	findings = json_at(tracectl_json("report", "summary", "capture"), "rows");
	/* On a loaded machine the lack of a CPU may come first. */
	json_array_foreach(findings, i, finding) if (streq(json_text_at(finding, "cause"), "stall") &&
						     strstr(joined(json_at(finding, "stack")), frame)) return;
	live_fail("no stall in %s:\n%s", frame, tracectl_ok("report", "summary", "capture")->out);
}

static void a_computation_is_a_stall(void **state)
{
	check_stall("compute", "renderReport (service.js");
}

static void a_synchronous_child_is_a_stall(void **state)
{
	check_stall("child", "convertImage (service.js:");
}

static void a_sleep_is_a_stall(void **state)
{
	check_stall("sleep", "backOff (service.js:");
}

static void idle_threads_are_idle(void **state)
{
	struct process *target = service("idle");

	/* V8's four, libuv's four, and the one that waits to start the debugger; and three event loops. */
	WAIT_UNTIL(threads_in(target->pid, SYS_futex) == 9 &&
		   threads_in(target->pid, SYS_epoll_pwait) + threads_in(target->pid, SYS_epoll_wait) >= 3);
	record_until(target, WAITS, EV_PROCESS_COUNTERS, 9);
	const char *summary = tracectl_ok("report", "summary", "capture")->out;

	assert_contains(summary, "idle");
	json_t *findings = json_at(tracectl_json("report", "summary", "capture"), "rows");

	/* On a loaded machine, even what is left of its start may lack a CPU. */
	for (size_t i = 0; i < json_array_size(findings); i++)
		check(streq(json_text_at(json_array_get(findings, i), "cause"), "no-cpu"), "there is a finding:\n%s",
		      summary);
}

static void a_launched_program_has_frames(void **state)
{
	file_write("nap.js", "function nap() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100); }\n"
			     "for (let i = 0; i < 10; i++) nap();\n");
	record_launched("capture", ARGV("--zones", "sched"), ARGV(node(), "nap.js"));
	assert_contains(tracectl_ok("dump", "capture", "--type", "SWITCH_OUT", "--json")->out,
			"\"nap (nap.js:1)\",\"<module> (nap.js:2)\"");
}

static void another_version_keeps_its_native_frames(void **state)
{
	record_attached("capture", WAITS, ARGV(WORKLOAD("false_node")));
	assert_contains(warnings_of(summary_of("capture")), "JavaScript frames are left out, because only");
	assert_contains(warnings_of(summary_of("capture")), "this one has V8 11.99");
	assert_contains(tracectl_ok("dump", "capture", "--type", "SYNC_THREAD", "--json")->out, "run_scripts");
}

LIVE_MAIN(LIVE_TEST(stacks_agree_with_error_stack), LIVE_TEST(samples_are_complete_and_named),
	  LIVE_TEST(moved_functions_get_no_wrong_name), LIVE_TEST(freed_scripts_get_no_wrong_name),
	  LIVE_TEST(a_regular_expression_is_a_frame), LIVE_TEST(a_computation_is_a_stall),
	  LIVE_TEST(a_synchronous_child_is_a_stall), LIVE_TEST(a_sleep_is_a_stall), LIVE_TEST(idle_threads_are_idle),
	  LIVE_TEST(a_launched_program_has_frames), LIVE_TEST(another_version_keeps_its_native_frames))

/* The function zone: --function on an unmodified program, and programs built with -finstrument-functions. */
#include "tests/harness/live.h"

/* The name of an entry's location, or "". */
static const char *function_of(const struct reader *reader, const struct entry *entry)
{
	const struct location *location = dictionary_location(reader_dictionary(reader), entry->location);

	return location && location->symbol ? location->symbol : "";
}

/* The t_* functions as "outer(inner())". An abandoned one ends in "!)", one that has jumped away in ">)". */
static const char *tree_of(const char *capture)
{
	static const char *const ends[] = {")", ">)", "!)"};
	const char *tree = "";

	assert_lossless(capture);
	struct reader *reader = capture_open(capture);

	ENTRY_FOREACH(entry, reader) {
		const char *name = function_of(reader, entry);

		name = strstr(name, "t_inlined") ? "t_inlined" : name;
		if (entry->type == EV_FUNCTION_ENTRY && starts_with(name, "t_"))
			tree = fmt("%s%s(", tree, name + 2);
		else if (entry->type == EV_FUNCTION_EXIT && starts_with(name, "t_"))
			tree = fmt("%s%s", tree, ends[entry->as.FUNCTION_EXIT.end]);
	}
	return tree;
}

#define ORDINARY "twice(leaf()leaf())recurse(recurse(recurse()))tail(leaf())"
#define INLINED "inlines(inlined(leaf())inlined(leaf()))"
#define CLEANED_UP "catch(middle(escape())middle(escape())leaf())"
#define THROWN "catch(middle(escape(!)!)middle(escape(!)!)leaf())"
#define INTERRUPTED "setjmp(middle(escape(!)!)leaf())signalled(handler(leaf())leaf())"

static void chosen_functions_nest_however_they_end(void **state)
{
	record_attached("capture", ARGV("--zones", "function", "--function", "t_*"),
			ARGV(WORKLOAD("call_tree"), "shapes"));
	assert_string_equal(tree_of("capture"), ORDINARY "inlines(leaf()leaf())" THROWN INTERRUPTED "library(>)");
	assert_contains(warnings_of(summary_of("capture")), "t_library");
}

static void shared_exits_count_for_the_chosen_only(void **state)
{
	record_launched("capture", ARGV("--zones", "function", "--function", "t_tail@call_*", "--stacks", "function"),
			ARGV(WORKLOAD("call_tree"), "shapes"));
	assert_string_equal(tree_of("capture"), "tail()");
	struct reader *reader = capture_open("capture");

	ENTRY_FOREACH(entry, reader)
		if (entry->type == EV_FUNCTION_ENTRY)
			assert_contains(entry_stack(reader, entry), "t_tail < main");
}

/* The tracer asks /proc/cpuinfo whether there are shadow stacks, so a copy of that lets any machine try both plans. */
static void record_instrumented(const char *program, bool has_shadow_stacks)
{
	const char *script = "sed -e 's/ user_shstk//' -e \"/^flags/s/\\$/$0/\" /proc/cpuinfo >cpuinfo && "
			     "mount --bind cpuinfo /proc/cpuinfo && exec \"$@\"";

	require_bpf();
	run_ok(ARGV("unshare", "--mount", "sh", "-c", script, has_shadow_stacks ? " user_shstk" : "", TRACECTL,
		    "record", "-o", program, "--zones", "function", "--", WORKLOAD(program), "shapes"));
}

static void instrumented_programs_need_no_glob(void **state)
{
	static const struct {
		const char *program, *tree;
	} builds[] = {
		{"call_tree-gcc", ORDINARY INLINED CLEANED_UP INTERRUPTED "library()"},
		{"call_tree-unoptimised", ORDINARY INLINED CLEANED_UP INTERRUPTED "library()"},
		{"call_tree-clang", ORDINARY INLINED THROWN INTERRUPTED "library()"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(builds); i++) {
		record_instrumented(builds[i].program, false);
		assert_string_equal(tree_of(builds[i].program), builds[i].tree);
	}
}

static void instrumented_functions_are_probed_themselves_beside_shadow_stacks(void **state)
{
	for (const char *const *program = ARGV("call_tree-gcc", "call_tree-unoptimised", "call_tree-clang"); *program;
	     program++) {
		record_instrumented(*program, true);
		assert_string_equal(tree_of(*program), ORDINARY "inlines(leaf()leaf())" THROWN INTERRUPTED "library()");
		assert_contains(warnings_of(summary_of(*program)), "this machine has shadow stacks");
	}
}

static json_t *row_of(json_t *report, const char *name)
{
	json_t *row;
	size_t i;

	json_array_foreach(json_at(report, "rows"), i, row) if (streq(json_text_at(row, "name"), name)) return row;
	live_fail("the report has no row for %s", name);
}

static void deep_recursion_and_endless_tail_calls_are_counted(void **state)
{
	record_launched("capture", ARGV("--zones", "function", "--function", "t_*"),
			ARGV(WORKLOAD("call_tree"), "deep", "1000"));
	assert_int_equal(assert_lossless("capture")->counts[EV_FUNCTION_EXIT], 3001);
	assert_int_equal(count_with_arg("capture", FUNCTION_EXIT, end, FUNCTION_ABANDONED), 0);
	json_t *report = tracectl_json("report", "functions", "capture");

	assert_int_equal(json_int_at(row_of(report, "t_recurse"), "count"), 1000);
	assert_int_equal(json_int_at(row_of(report, "t_pong"), "count"), 1000);
}

static void coroutines_are_unharmed(void **state)
{
	struct process *tree = record_launched("capture", ARGV("--zones", "function", "--function", "t_*"),
					       ARGV(WORKLOAD("call_tree"), "coroutine"));

	assert_contains(tree->out, "done");
	assert_string_equal(tree_of("capture"), "resume(yield(!))resume()");
}

static void sampling_keeps_entry_and_exit_together(void **state)
{
	record_attached("capture", ARGV("--zones", "function", "--function", "t_*", "--rate", "10"),
			ARGV(WORKLOAD("call_tree"), "threads", "500"));
	const struct trace_summary *summary = assert_lossless("capture");

	assert_int_equal(summary->counts[EV_FUNCTION_ENTRY], 300);
	assert_int_equal(summary->counts[EV_FUNCTION_EXIT], 300);
}

static void report_names_a_stripped_program_from_its_map(void **state)
{
	record_launched("capture", ARGV("--zones", "function"), ARGV(WORKLOAD("call_tree-stripped"), "slow"));
	assert_lacks(tracectl_ok("report", "functions", "capture")->out, "t_sleep");
	const char *map = WORKLOAD("call_tree-stripped.map");
	json_t *flat = tracectl_json("report", "functions", "capture", "--map", map);
	json_t *slow = row_of(flat, "t_slow"), *sleep = row_of(flat, "t_sleep"), *twice = row_of(flat, "t_twice");

	assert_true(json_int_at(sleep, "self_ns") >= 20 * (int64_t)NS_PER_MS);
	assert_in_range(json_int_at(sleep, "probe_ns"), 1, json_int_at(sleep, "total_ns") / 2);
	assert_int_equal(json_int_at(slow, "total_ns"), json_int_at(slow, "self_ns") + json_int_at(sleep, "total_ns") +
								json_int_at(twice, "total_ns"));
	json_t *leaf = row_of(tracectl_json("report", "functions", "capture", "--map", map, "--tree"), "t_leaf");

	assert_int_equal(json_int_at(leaf, "count"), 2);
	assert_int_equal(json_int_at(leaf, "depth"), 3);
}

static void a_real_server_is_traced_while_it_runs(void **state)
{
	struct server *memcached = memcached_start(NULL);

	attach("capture", ARGV("--zones", "function", "--function", "event_*@libevent*", "--function", "sendmsg"),
	       memcached->process->pid);
	memcached_exercise(memcached, 100);
	detach("capture");
	assert_int_equal(server_stop(memcached), 0);
	assert_lossless("capture");
	assert_int_equal(count_with_arg("capture", FUNCTION_EXIT, end, FUNCTION_ABANDONED), 0);
	assert_true(json_int_at(row_of(tracectl_json("report", "functions", "capture", "--top", "0"), "sendmsg"),
				"count") > 0);
}

static void globs_that_match_nothing_or_too_much_are_refused(void **state)
{
	struct process *tree = workload_start(ARGV(WORKLOAD("call_tree")));
	const char *pid = fmt("%d", tree->pid);

	daemon_start();
	assert_refused(tracectl("start", "--zones", "function", "--function", "t_leaf", "--function", "t_laef", pid), 1,
		       "'t_laef' matches no function");
	assert_refused(tracectl("start", "--zones", "function", pid), 1, "-finstrument-functions");
	pid = fmt("%d", workload_start(ARGV(WORKLOAD("sprawling")))->pid);
	assert_refused(tracectl("start", "--zones", "memory", "--memory", "sprawl", pid), 1, "the limit for a file");
	process_wait_ok(tree);
	/* A launched command may yet load or start what matches, so that is known only at its end. */
	struct process *record = tracectl("record", "-o", "capture", "--zones", "function", "--function", "t_laef",
					  "--", WORKLOAD("call_tree"));

	assert_int_equal(record->status, 125);
	assert_true(summary_of("capture")->complete);
	assert_contains(record->err, "'t_laef' matches no function");
	assert_contains(warnings_of(summary_of("capture")), "'t_laef' matches no function");
	assert_int_equal(summary_of("capture")->warnings.count, 1);
}

LIVE_MAIN(LIVE_TEST(chosen_functions_nest_however_they_end), LIVE_TEST(shared_exits_count_for_the_chosen_only),
	  LIVE_TEST(instrumented_programs_need_no_glob),
	  LIVE_TEST(instrumented_functions_are_probed_themselves_beside_shadow_stacks),
	  LIVE_TEST(deep_recursion_and_endless_tail_calls_are_counted), LIVE_TEST(coroutines_are_unharmed),
	  LIVE_TEST(sampling_keeps_entry_and_exit_together), LIVE_TEST(report_names_a_stripped_program_from_its_map),
	  LIVE_TEST(a_real_server_is_traced_while_it_runs), LIVE_TEST(globs_that_match_nothing_or_too_much_are_refused))

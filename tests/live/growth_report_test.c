/* report growth: its parts are compared with what a workload and its allocator say that they did. */
#include <math.h>

#include "tests/harness/live.h"

static double part_of(json_t *report, const char *name)
{
	json_t *part;
	size_t index;

	json_array_foreach(json_at(report, "parts"), index,
			   part) if (streq(json_text_at(part, "part"), name)) return (double)json_int_at(part, "bytes");
	live_fail("there is no part %s", name);
}

static void assert_near(double found, double expected, double error, const char *what)
{
	check(fabs(found - expected) <= error, "%s is %.0f, and should be %.0f:\n%s%s", what, found, expected,
	      shell("'%s' dump capture | grep MEMORY_LAYOUT", TRACECTL)->out,
	      tracectl_ok("report", "growth", "capture")->out);
}

static json_t *record_growth(const char *const *command, struct process **workload)
{
	shell_ok("head -c 262144 /dev/zero > mapped");
	*workload = workload_start(command);
	attach("capture", ARGV("--zones", "counters,growth"), (*workload)->pid);
	WAIT_UNTIL(summary_of("capture")->counts[EV_MEMORY_LAYOUT] > 0);
	workload_go(*workload);
	process_expect(*workload, "grown");
	detach("capture");
	return tracectl_json("report", "growth", "capture");
}

/* A file of tmpfs is shared memory to the kernel, so those two are checked together. */
static double assert_all_but_heap(json_t *report, const struct process *workload)
{
	double mappings = (double)truth(workload, "mappings"), stacks = (double)truth(workload, "stacks");
	double files = (double)(truth(workload, "files") + truth(workload, "shared"));
	double change = (double)json_int_at(report, "resident_change_bytes");

	assert_near(part_of(report, "mappings"), mappings, mappings / 10, "mappings");
	assert_near(part_of(report, "stacks"), stacks, stacks / 10, "stacks");
	assert_near(part_of(report, "files") + part_of(report, "shared"), files, files / 10, "files and shared");
	assert_true(part_of(report, "shared") >= (double)truth(workload, "shared") * 0.9);
	assert_near(part_of(report, "unexplained"), 0, change / 50, "unexplained");
	return change - mappings - stacks - files;
}

static void account_for(const char *program, const char *is_threaded)
{
	struct process *workload;
	json_t *report = record_growth(ARGV(program, "mapped", is_threaded), &workload);
	double live = (double)truth(workload, "live_heap"), free_bytes = (double)truth(workload, "free_heap");

	assert_near(assert_all_but_heap(report, workload), live + free_bytes, (live + free_bytes) / 10, "the heap");
	assert_near(part_of(report, "live_heap"), live, live / 10, "live_heap");
	assert_near(part_of(report, "free_heap"), free_bytes, free_bytes / 10, "free_heap");
}

static void glibc_main_arena_is_accounted_for(void **state)
{
	account_for(WORKLOAD("growing_parts"), "0");
}

static void glibc_thread_arena_is_accounted_for(void **state)
{
	account_for(WORKLOAD("growing_parts"), "1");
}

static void an_arena_that_is_not_one_mapping_is_accounted_for(void **state)
{
	account_for(WORKLOAD("growing_parts"), "2");
}

static void glibc_in_a_static_program_is_accounted_for(void **state)
{
	account_for(WORKLOAD("growing_parts-static"), "1");
}

static void another_allocator_may_hold_freed_memory(void **state)
{
	struct process *workload;
	json_t *report = record_growth(ARGV("env", "LD_PRELOAD=libjemalloc.so.2", "MALLOC_CONF=dirty_decay_ms:-1",
					    WORKLOAD("growing_parts"), "mapped"),
				       &workload);
	double heap = assert_all_but_heap(report, workload);

	assert_near(part_of(report, "heap"), heap, heap / 10, "heap");
	assert_near(part_of(report, "free_heap"), 0, heap / 100, "free_heap");
	assert_contains(tracectl_ok("report", "growth", "capture")->out, "freed memory that it holds");
}

static void looking_faults_in_no_page(void **state)
{
	struct process *workload = workload_start(ARGV(WORKLOAD("growing_parts"), "/dev/zero", "1", "0"));
	const char *command = fmt("grep -E '^(Rss|Anonymous):' /proc/%d/smaps_rollup", workload->pid);
	const char *before = fmt("%s", shell_ok("%s", command)->out);

	attach("capture", ARGV("--zones", "counters"), workload->pid);
	WAIT_UNTIL(summary_of("capture")->counts[EV_MEMORY_LAYOUT] > 0);
	detach("capture");
	assert_string_equal(shell_ok("%s", command)->out, before);
}

static void a_capture_without_counters_says_what_is_missing(void **state)
{
	record_launched("capture", ARGV("--zones", "sched"), ARGV("true"));
	json_t *report = tracectl_json("report", "growth", "capture");

	assert_true(json_is_false(json_at(report, "available")));
	assert_contains(json_text_at(report, "finding"), "counters was off");
}

LIVE_MAIN(LIVE_TEST(glibc_main_arena_is_accounted_for), LIVE_TEST(glibc_thread_arena_is_accounted_for),
	  LIVE_TEST(an_arena_that_is_not_one_mapping_is_accounted_for),
	  LIVE_TEST(glibc_in_a_static_program_is_accounted_for), LIVE_TEST(another_allocator_may_hold_freed_memory),
	  LIVE_TEST(looking_faults_in_no_page), LIVE_TEST(a_capture_without_counters_says_what_is_missing))

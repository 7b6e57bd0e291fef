/* Code whose names are hard to come by: stripped, with MiniDebugInfo, with its debug file on a server, or remapped. */
#include "tests/harness/live.h"
#include "tests/workloads/marked_size.h"

#define HEAP ARGV("--zones", "heap")
#define SERVER_URL "DEBUGINFOD_URLS=http://127.0.0.1:8002"

static const char *marked_stack(const char *capture)
{
	struct reader *reader = capture_open(capture);

	ENTRY_FOREACH(entry, reader) {
		if (entry->type != EV_AFTER_MALLOC || entry->as.AFTER_MALLOC.size != MARKED_SIZE)
			continue;
		assert_false(dictionary_stack(reader_dictionary(reader), entry->stack)->incomplete);
		return entry_stack(reader, entry);
	}
	live_fail("the block was not recorded");
}

static void mini_debug_info_names_frames(void **state)
{
	require_program("xz");
	shell_ok("objcopy --only-keep-debug '%1$s' symbols && xz symbols && "
		 "objcopy --strip-all --add-section .gnu_debugdata=symbols.xz '%1$s' program",
		 WORKLOAD("deep_stack"));
	record_launched("capture", HEAP, ARGV("./program", "2"));
	assert_contains(marked_stack("capture"), "leaf < medium < large < main");
}

static void remapped_text_has_names_and_whole_stacks(void **state)
{
	static const char *const ways[] = {"anonymous", "middle", "file"};

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		record_attached(ways[i], HEAP, ARGV(WORKLOAD("remapped_text"), ways[i]));
		assert_contains(marked_stack(ways[i]), "keep_row < serve < main");
	}
}

static void a_stripped_function_is_known_by_its_start(void **state)
{
	const char *start =
		shell_ok("nm '%s' | sed -n 's/^0*\\(.*\\) t leaf$/\\1/p' | tr -d '\\n'", WORKLOAD("deep_stack"))->out;

	shell_ok("strip -o program '%s'", WORKLOAD("deep_stack"));
	record_launched("capture", HEAP, ARGV("./program", "2"));
	assert_contains(tracectl_ok("report", "heap", "capture")->out, fmt("  program+0x%s < ", start));
}

static void a_finding_without_names_says_how_to_get_them(void **state)
{
	static const char *const reports[] = {"summary", "heap"};

	shell_ok("mkdir debug && cp '%1$s' debug && strip -o program '%1$s'", WORKLOAD("planted_leak"));
	record_attached("capture", HEAP, ARGV("./program"));
	for (size_t i = 0; i < ARRAY_SIZE(reports); i++) {
		assert_contains(tracectl_ok("report", reports[i], "capture")->out, "because program is stripped");
		assert_lacks(tracectl_ok("report", reports[i], "capture", "--debug-dir", "debug")->out, "is stripped");
	}
}

static void the_time_of_pigz_is_under_deflate(void **state)
{
	require_program("pigz");
	shell_ok("seq 1500000 >numbers");
	record_launched("capture", ARGV("--zones", "profile"), ARGV("pigz", "-9", "-p", "2", "numbers"));
	const char *text = tracectl_ok("report", "summary", "capture")->out;

	assert_contains(text, "% in deflate");
}

/* Debian 12's debuginfod listens on every address, so it gets a network of its own, which has only the loopback. */
static struct process *in_network_of(const struct process *server, const char *const *variables,
				     const char *const *command)
{
	const char *const *enter = ARGV("nsenter", "-n", "-t", fmt("%d", server->pid), "env", "-i",
					fmt("DEBUGINFOD_CACHE_PATH=%s", scratch_path("cache")));

	shell_ok("rm -rf cache");
	return run(argv_join(argv_join(enter, variables), command));
}

static struct process *debuginfod_start(void)
{
	require_program("debuginfod");
	shell_ok("mkdir served && objcopy --only-keep-debug '%s' served/inlined.debug", WORKLOAD("inlined"));
	struct process *server =
		spawn(ARGV("unshare", "-n", "sh", "-c",
			   "ip link set lo up && echo confined && exec debuginfod -p 8002 -d :memory: -c 1 -F served"));

	process_expect(server, "confined");
	WAIT_UNTIL(in_network_of(server, ARGV(SERVER_URL), ARGV("/usr/bin/debuginfod-find", "debuginfo", "./program"))
			   ->status == 0);
	return server;
}

static void assert_no_names(const struct process *report, const char *warning)
{
	assert_int_equal(report->status, 0);
	assert_contains(report->out, "program+0x");
	if (warning)
		assert_contains(report->err, warning);
}

static void debuginfod_gives_names_and_lines_within_its_limits(void **state)
{
	const char *const *report = ARGV(TRACECTL, "report", "heap", "capture");

	shell_ok("strip -o program '%s'", WORKLOAD("inlined"));
	record_launched("capture", HEAP, ARGV("./program"));
	struct process *server = debuginfod_start();

	assert_contains(in_network_of(server, ARGV(SERVER_URL, "DEBUGINFOD_TIMEOUT=60"), report)->out,
			"shop::Cache::fill (inlined.cc:");
	assert_no_names(in_network_of(server, NULL, report), NULL);
	assert_int_not_equal(access("cache", F_OK), 0);
	assert_no_names(
		in_network_of(server, ARGV(SERVER_URL, "DEBUGINFOD_TIMEOUT=60", "DEBUGINFOD_MAXSIZE=100"), report),
		"larger than DEBUGINFOD_MAXSIZE");
	assert_no_names(in_network_of(server, ARGV("DEBUGINFOD_URLS=http://127.0.0.1:8003"), report),
			"cannot get debug files");
	kill(server->pid, SIGSTOP);
	assert_no_names(in_network_of(server, ARGV(SERVER_URL, "DEBUGINFOD_MAXTIME=1"), report), "took too long");
}

LIVE_MAIN(LIVE_TEST(mini_debug_info_names_frames), LIVE_TEST(remapped_text_has_names_and_whole_stacks),
	  LIVE_TEST(a_stripped_function_is_known_by_its_start), LIVE_TEST(a_finding_without_names_says_how_to_get_them),
	  LIVE_TEST(the_time_of_pigz_is_under_deflate), LIVE_TEST(debuginfod_gives_names_and_lines_within_its_limits))

/* dump and the csv export, on real captures. */
#include "tests/harness/live.h"

static void dump_decodes_syscalls_and_csv_agrees(void **state)
{
	struct process *workload = record_launched("capture", NULL, ARGV(WORKLOAD("dialing")));
	const char *text = tracectl_ok("dump", "capture", "--type", "SYSCALL_*")->out;
	const struct trace_summary *summary = assert_lossless("capture");

	assert_contains(text, "socket(AF_INET, SOCK_STREAM|SOCK_CLOEXEC, 0)\n");
	assert_contains(text, fmt(", 127.0.0.1:%s, 16)\n", truth_text(workload, "port")));
	assert_contains(text, ", unix:absent.sock, 110)\n");
	assert_contains(text, "connect = -1 ENOENT (");
	assert_int_equal(json_array_size(parse_json_lines(tracectl_ok("dump", "capture", "--json")->out)),
			 summary->events);

	require_program("sqlite3");
	tracectl_ok("export", "csv", "capture", "-o", "events.csv");
	const char *query = "select count(*), sum(json_valid(args)), "
			    "sum(type = 'AFTER_MALLOC' and size = '4321' and stack like 'keep_a_block (dialing.c:%) < "
			    "main%') from e";
	struct process *sqlite = run_ok(ARGV("sqlite3", "-batch", ":memory:", ".import --csv events.csv e", query));

	assert_string_equal(sqlite->err, "");
	assert_string_equal(sqlite->out, fmt("%ju|%ju|1\n", summary->events, summary->events));
}

static const char *place_of_the_block(const char *const *options)
{
	json_t *entry, *entries = parse_json_lines(
			       run_ok(argv_join(ARGV(TRACECTL, "dump", "capture", "--type", "AFTER_MALLOC", "--json"),
						options))
				       ->out);

	for (size_t i = 0; (entry = json_array_get(entries, i)); i++)
		if (json_int_at(entry, "args.size") == 4321)
			return json_text_at(entry, "stack.0");
	live_fail("the block was not recorded");
}

static void a_stripped_program_is_named_afterwards(void **state)
{
	require_program("strip");
	shell_ok("mkdir debug && strip -o stripped '%s'", WORKLOAD("dialing"));
	struct process *workload = record_launched("capture", ARGV("--zones", "heap"), ARGV("./stripped"));

	shell_ok("rm stripped && cp '%s' debug/", WORKLOAD("bank"));
	assert_contains(place_of_the_block(ARGV("--debug-dir", "debug")), "stripped+0x");
	shell_ok("cp '%s' debug/", WORKLOAD("dialing"));
	assert_contains(place_of_the_block(NULL), "stripped+0x");
	assert_string_equal(place_of_the_block(ARGV("--debug-dir", "debug")),
			    fmt("keep_a_block (dialing.c:%s)", truth_text(workload, "line")));
	assert_string_equal(place_of_the_block(ARGV("--debug-dir", "debug", "--lines")),
			    fmt("keep_a_block (dialing.c:%s)", truth_text(workload, "line")));
	tracectl_ok("export", "html", "capture", "--debug-dir", "debug", "-o", "page.html");
	assert_lacks(file_text("page.html"), "stripped+0x");
}

static void last_is_the_newest_capture_whatever_its_name(void **state)
{
	record_launched("older.trace", ARGV("--zones", "sched"), ARGV("true"));
	record_launched("newer", ARGV("--zones", "sched"), ARGV("true"));
	shell_ok("mkdir other && echo text >other/meta");
	assert_string_equal(json_text_at(tracectl_json("report", "threads", "last"), "capture.path"), "newer");
}

LIVE_MAIN(LIVE_TEST(dump_decodes_syscalls_and_csv_agrees), LIVE_TEST(a_stripped_program_is_named_afterwards),
	  LIVE_TEST(last_is_the_newest_capture_whatever_its_name))

/* The promises of docs/format.md, on a capture of version 1 and on those that protoc writes from the schema of an
 * imagined later release. */
#include "tests/harness/live.h"

#define SLICE "capture/slice-000001.pb.zst"
#define PLAIN_ENTRY "entry { type: LOG_ENTRY_SYSCALL_ENTRY thd_id: 5 thd_clk: 9 arg: 39 } "

static void write_capture(unsigned version, const char *slice)
{
	require_program("protoc");
	require_program("zstd");
	shell_ok("mkdir -p capture && sed -e 's/^message .*{/& optional string later = 99;/' "
		 "-e 's/^enum LogEntryType {/& LOG_ENTRY_SOON = 511; LOG_ENTRY_LATER = 70000;/' '%s' >later.proto",
		 source_path("proto/log.proto"));
	file_write("meta.txt",
		   fmt("uid: 1 slice_count: 1 first_slice_no: 1 complete: true header { version: %u } later: 'x'",
		       version));
	file_write("slice.txt", fmt("uid: 1 slice_no: 1 header { version: %u } %s", version, slice));
	shell_ok(
		"protoc --encode=tracer.LogMetaProto later.proto <meta.txt >capture/meta && "
		"protoc --encode=tracer.LogSliceProto later.proto <slice.txt >slice.pb && zstd -qf slice.pb -o " SLICE);
}

/* A recording of tests/workloads/bank.c. Neither it nor these figures may change. The sums are of what protoc prints.
 */
static void a_capture_of_version_1_opens_unchanged(void **state)
{
	const char *sample = source_path("tests/data/sample");
	const struct trace_summary *summary = assert_lossless(sample);
	struct reader *reader = capture_open(sample);
	uint64_t threads = 0, times = 0, args = 0, receipts = 0;

	ENTRY_FOREACH(entry, reader) {
		threads += entry->tid;
		times += entry->time_ns;
		for (unsigned i = 0; i < entry->arg_count; i++)
			args += entry->arg[i];
		if (entry->type == EV_AFTER_MALLOC && entry->as.AFTER_MALLOC.size == 2048)
			receipts += !!strstr(entry_stack(reader, entry), "print_receipt < post_transfer < teller");
	}
	assert_string_equal(warnings_of(summary), "");
	assert_string_equal(summary->info.host, "demo");
	assert_int_equal(summary->events, 10238);
	assert_int_equal(threads, 92618961);
	assert_int_equal(times, 5266860068186);
	assert_int_equal(args, UINT64_C(531067251692380639));
	assert_int_equal(summary->stacks, 1895);
	assert_int_equal(receipts, 600);

	json_t *lock = json_at(tracectl_json("report", "locks", sample), "rows.0");

	assert_string_equal(json_text_at(lock, "name"), "ledger_lock");
	assert_int_equal(json_int_at(lock, "wait_ns"), 2474542499);
	assert_int_equal(json_int_at(lock, "count"), 129);
	assert_int_equal(json_int_at(lock, "hold_count"), 632);
	assert_int_equal(json_int_at(tracectl_json("report", "heap", sample), "rows.0.live_bytes"), 600 * 2048);
}

static void a_newer_version_is_refused_by_name(void **state)
{
	static const char words[] = "format version 2, and this release reads up to version 1";

	write_capture(2, PLAIN_ENTRY "trailer { events: 1 }");
	assert_refused(tracectl("info", "capture"), 1, words);
	assert_refused(tracectl("dump", SLICE), 1, words);
	assert_refused(tracectl("report", "summary", "capture"), 1, words);
	assert_refused(tracectl("export", "ctf", "capture", "-o", "out"), 1, words);
	assert_int_equal(access("out", F_OK), -1);
	unlink("capture/meta");
	assert_refused(tracectl("info", "capture"), 1, words);
}

static void unknown_fields_and_types_are_passed_over_and_counted(void **state)
{
	write_capture(
		1, "later: 'x' image { id: 1 path: '/bin/app' later: 'x' } "
		   "location { id: 1 image_id: 1 symbol: 'work' later: 'x' } stack { id: 1 location_id: 1 later: 'x' } "
		   "entry { type: LOG_ENTRY_SOON thd_id: 5 } entry { type: LOG_ENTRY_LATER arg: 1 } "
		   "entry { type: LOG_ENTRY_AFTER_MALLOC thd_id: 5 arg: [48, 4096, 7] stack_id: 1 later: 'x' } "
		   "entry { type: LOG_ENTRY_LOCK_WAIT_BEGIN thd_id: 5 arg: [64, 999] flags: 1073741824 } " PLAIN_ENTRY
		   "trailer { events: 5 later: 'x' }");
	json_t *info = tracectl_json("info", "capture");
	json_t *events = parse_json_lines(tracectl_ok("dump", "capture", "--json")->out);

	assert_true(json_is_true(json_at(info, "complete")));
	assert_int_equal(json_int_at(info, "events"), 3);
	assert_contains(json_text_at(info, "warnings.0"), "skipped 2 events of a type");
	assert_contains(json_text_at(info, "warnings.1"), "skipped 6 fields");
	assert_int_equal(json_int_at(events, "0.args.size"), 48);
	assert_string_equal(json_text_at(events, "0.stack.0"), "work");
	assert_string_equal(json_text_at(events, "2.args.name"), "getpid");
	assert_contains(tracectl_ok("export", "perfetto", "capture", "-o", "trace")->err, "skipped 2 events");
}

static void a_frame_past_the_limit_is_not_expanded(void **state)
{
	write_capture(1, PLAIN_ENTRY "trailer { events: 1 }");
	shell_ok("truncate -s 200M zeros && (zstd -c zeros; cat " SLICE ") >both && mv both " SLICE);
	struct process *info = tracectl("info", "capture", "--json");

	assert_contains(json_text_at(parse_json(info->out), "warnings.0"), "limit of 32 MiB");
	assert_int_equal(json_int_at(parse_json(info->out), "events"), 1);
	assert_true(info->peak_rss_bytes < 100 * MIB);
}

LIVE_MAIN(LIVE_TEST(a_capture_of_version_1_opens_unchanged), LIVE_TEST(a_newer_version_is_refused_by_name),
	  LIVE_TEST(unknown_fields_and_types_are_passed_over_and_counted),
	  LIVE_TEST(a_frame_past_the_limit_is_not_expanded))

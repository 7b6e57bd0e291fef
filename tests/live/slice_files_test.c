/* Recorded slices are plain zstd and protobuf, and a damaged one gives its intact frames and says where it broke. */
#include <fcntl.h>
#include <sys/stat.h>

#include "tests/harness/live.h"

#define SLICE "capture/slice-000001.pb.zst"

static void protoc_reads_each_slice(void **state)
{
	const struct trace_summary *summary;
	uint64_t locks = 0;

	require_program("protoc");
	require_program("zstd");
	record_launched("capture", ARGV("--slice-size", "64K"), ARGV(WORKLOAD("churn"), "2", "5000"));
	summary = assert_lossless("capture");
	for (uint32_t i = 1; i <= summary->slices; i++) {
		shell_ok("zstd -dc capture/slice-%06u.pb.zst >slice.pb", i);
		shell_ok("(cd '%s' && protoc --decode=tracer.LogSliceProto proto/log.proto) <slice.pb >slice.txt",
			 source_path(""));
		/* A field that the schema lacks is printed by its number. */
		assert_string_equal(shell("grep -m1 '^ *[0-9]' slice.txt")->out, "");
		locks += strtoull(shell("grep -c LOG_ENTRY_AFTER_PTHREAD_MUTEX_LOCK slice.txt")->out, NULL, 10);
	}
	assert_true(locks >= 2 * 5000);
	assert_int_equal(locks, summary->counts[EV_AFTER_PTHREAD_MUTEX_LOCK]);
}

/* A frame goes out at least once a second, so this slice has several. Returns its size. */
static off_t record_frames(void)
{
	struct stat status;

	record_launched("capture", ARGV("--zones", "syscall"),
			ARGV("sh", "-c", "\"$0\" 20000; sleep 1.5; \"$0\" 20000", WORKLOAD("getppid_loop")));
	assert_int_equal(stat(SLICE, &status), 0);
	return status.st_size;
}

static void check_damaged(int64_t whole_events)
{
	json_t *info = parse_json(tracectl("info", "capture", "--json")->out);
	const char *warnings = warnings_of(summary_of("capture"));
	struct process *dump = tracectl("dump", "capture");

	assert_true(json_is_false(json_at(info, "complete")));
	assert_in_range(json_int_at(info, "events"), 1, whole_events - 1);
	assert_contains(warnings, "slice-000001.pb.zst");
	check(strstr(warnings, "offset") || strstr(warnings, "byte"), "no offset in:\n%s", warnings);
	assert_in_range(dump->status, 0, 1);
	assert_true(count_lines(dump->out) >= (size_t)json_int_at(info, "events"));
	assert_contains(dump->err, "slice-000001.pb.zst");
}

static void truncated_slice(void **state)
{
	off_t size = record_frames();
	uint64_t events = assert_lossless("capture")->events;

	assert_int_equal(truncate(SLICE, size * 9 / 10), 0);
	check_damaged(events);
}

static void corrupt_slice(void **state)
{
	off_t size = record_frames();
	uint64_t events = assert_lossless("capture")->events;
	int fd = open(SLICE, O_WRONLY | O_CLOEXEC);

	assert_int_equal(pwrite(fd, "not what was here", 17, size / 4), 17);
	close(fd);
	check_damaged(events);
	/* What follows the damage is still read. */
	assert_true(count_with_arg("capture", PROGRAM_EXIT, exit_code, 0) >= 2);
}

LIVE_MAIN(LIVE_TEST(protoc_reads_each_slice), LIVE_TEST(truncated_slice), LIVE_TEST(corrupt_slice))

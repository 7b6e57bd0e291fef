/* Maple logs, out and in, against protoc with Maple's own schema. */
#include <sys/stat.h>

#include "proto/events.h"
#include "tests/harness/synthetic.h"
#include "tests/harness/viewers.h"

#define PID 100
#define MAPLE_ENTRY(type, rest) "entry { type: LOG_ENTRY_" #type " " rest " } "

static void every_type_has_maples_arguments_and_no_more(void **state)
{
	struct synthetic *capture = made_capture();
	uint32_t site = synthetic_location(capture, "caller");

	synthetic_process(capture, 0, PID, "app");
	for (const struct event *event = event_next(NULL); event; event = event_next(event)) {
		struct entry entry = *ENTRY(event->type, PID, event->type, ARGS(1, PID, 3, 4, 5, 6, 7), TEXT("XADD"),
					    .location = site);

		entry.arg_count = event->arg_count;
		if (event_is_maple(event->type) || event->zone != ZONE_PROCESS)
			synthetic_add(capture, &entry);
	}
	tracectl_ok("export", "maple", synthetic_finish(capture), "-o", "log");
	assert_maple_agrees("log", capture->path);
	const char *text = shell_ok("tr -s ' \\n' ' ' <<'END'\n%sEND", maple_decode("LogSliceProto", "log/1"))->out;

	assert_int_equal(count_text(text, "entry {"), 49 + 2);
	assert_contains(text, MAPLE_ENTRY(THREAD_START, "thd_id: 100 arg: 18446744073709551615"));
	assert_contains(text, "{ type: LOG_ENTRY_PROGRAM_EXIT }");
	assert_contains(text, MAPLE_ENTRY(SYSCALL_EXIT, "thd_id: 100 thd_clk: 0 arg: 1"));
	assert_contains(text,
			MAPLE_ENTRY(BEFORE_ATOMIC_INST, "thd_id: 100 thd_clk: 0 inst_id: 2 arg: 1 str_arg: \"XADD\""));
	assert_contains(text, MAPLE_ENTRY(BEFORE_PTHREAD_CREATE, "thd_id: 100 thd_clk: 0 inst_id: 2"));
	assert_contains(text, MAPLE_ENTRY(AFTER_PTHREAD_MUTEX_LOCK, "thd_id: 100 thd_clk: 0 inst_id: 2 arg: 1"));
	assert_contains(text,
			MAPLE_ENTRY(AFTER_PTHREAD_MUTEX_TRYLOCK, "thd_id: 100 thd_clk: 0 inst_id: 2 arg: 1 arg: 100"));
	assert_contains(maple_decode("StaticInfoProto", "log/sinfo.db"), "id: 2\n  image_id: 2\n  offset: 4112\n");
}

static void a_long_log_has_slices_a_window_and_its_losses(void **state)
{
	struct synthetic *capture = made_capture();

	synthetic_process(capture, 0, PID, "app");
	for (uint64_t i = 0; i < 131072; i++)
		synthetic_add(capture, ENTRY(i, PID, EV_SYSCALL_ENTRY, ARGS(i)));
	synthetic_add(capture, ENTRY(131072, 0, EV_DATA_LOSS, ARGS(77, LOSS_RING_FULL)));
	tracectl_ok("export", "maple", synthetic_finish(capture), "-o", "log");
	assert_int_equal(count_text(maple_decode("LogSliceProto", "log/2"), "entry {"), 2);
	assert_contains(tracectl_ok("import", "log", "-o", "again")->err, "lost 77 events");
	assert_int_equal(summary_of("again")->counts[EV_SYSCALL_ENTRY], 131072);

	tracectl_ok("export", "maple", capture->path, "--from", "10ns", "--to", "19ns", "-o", "window");
	assert_int_equal(count_text(maple_decode("LogSliceProto", "window/1"), "entry {"), 2 + 10);
}

/* As Maple writes one: threads count from 0, and sinfo.db is outside the directory. */
static void write_log(void)
{
	assert_int_equal(mkdir("log", 0700), 0);
	/* clang-format off */
	maple_encode("LogSliceProto", "uid: 1400000000 slice_no: 1 "
		MAPLE_ENTRY(PROGRAM_START, "")
		MAPLE_ENTRY(IMAGE_LOAD, "arg: [2, 4096, 8191, 0, 0, 0, 0]")
		MAPLE_ENTRY(THREAD_START, "thd_id: 0 arg: 18446744073709551615")
		MAPLE_ENTRY(THREAD_START, "thd_id: 1 arg: 0")
		MAPLE_ENTRY(BEFORE_MALLOC, "thd_id: 1 thd_clk: 900 inst_id: 7 arg: 48")
		MAPLE_ENTRY(AFTER_MALLOC, "thd_id: 1 thd_clk: 950 inst_id: 7 arg: [48, 65536]"), "log/1");
	maple_encode("LogSliceProto", "uid: 1400000000 slice_no: 2 "
		MAPLE_ENTRY(SYSCALL_ENTRY, "thd_id: 0 thd_clk: 5 arg: 1")
		MAPLE_ENTRY(SYSCALL_EXIT, "thd_id: 0 thd_clk: 6 arg: 1")
		MAPLE_ENTRY(AFTER_PTHREAD_JOIN, "thd_id: 0 thd_clk: 7 inst_id: 7 arg: 1"), "log/2");
	maple_encode("LogMetaProto", "uid: 1400000000 slice_count: 2", "log/meta");
	maple_encode("StaticInfoProto", "image { id: 1 name: 'PSEUDO_IMAGE' } image { id: 2 name: '/bin/old' } "
		"inst { id: 7 image_id: 2 offset: 64 debug_info { file_name: 'old.c' line: 12 column: 0 } }", "sinfo.db");
	/* clang-format on */
}

static void a_log_keeps_its_order_and_claims_no_time(void **state)
{
	uint64_t last_ns = 0;

	write_log();
	tracectl_ok("import", "log", "--sinfo", "sinfo.db", "-o", "capture");
	ENTRY_FOREACH(entry, capture_open("capture")) {
		assert_true(entry->time_ns >= last_ns);
		last_ns = entry->time_ns;
		if (entry->type == EV_AFTER_MALLOC)
			assert_true(entry->tid == 2 && entry->pid == 1 && entry->as.AFTER_MALLOC.result == 65536);
		if (entry->type == EV_IMAGE_LOAD)
			assert_string_equal(entry_text(entry, 0), "/bin/old");
	}
	assert_int_equal(count_with_arg("capture", AFTER_PTHREAD_JOIN, child, 2), 1);
	assert_int_equal(rows_sum(report_rows("heap", "capture", NULL), "live_bytes"), 48);
	assert_contains(tracectl_ok("report", "heap", "capture")->out, "old.c:12");
	struct process *syscalls = tracectl_ok("report", "syscalls", "capture");

	assert_contains(fmt("%s%s", syscalls->out, syscalls->err), "durations mean nothing");
	assert_contains(warnings_of(summary_of("capture")), "none is counted as failed");
	assert_contains(tracectl_ok("import", "log", "-o", "bare")->err, "--sinfo");
	assert_refused(tracectl("info", "log"), 1, "tracectl import");
}

static void a_cut_log_imports_up_to_the_cut(void **state)
{
	write_log();
	shell_ok("truncate -s -3 log/2 && rm log/meta");
	const char *warnings = tracectl_ok("import", "log", "-o", "capture")->err;

	assert_contains(warnings, "cut off or damaged in its slice 2");
	assert_int_equal(summary_of("capture")->counts[EV_SYSCALL_EXIT], 1);
	assert_int_equal(summary_of("capture")->counts[EV_AFTER_PTHREAD_JOIN], 0);
}

static void a_refusal_leaves_nothing_behind(void **state)
{
	write_log();
	assert_refused(tracectl("import", "log", "--sinfo", "message.txt", "-o", "out"), 1, "message.txt is damaged");
	assert_refused(tracectl("import", synthetic_finish(made_capture()), "-o", "out"), 1, "a capture already");
	assert_refused(tracectl("import", ".", "-o", "out"), 1, "not an RTEMS record stream");
	unlink("log/1");
	assert_refused(tracectl("import", "log", "-o", "out"), 1, "first slice");
	assert_int_equal(access("out", F_OK), -1);
}

LIVE_MAIN(LIVE_TEST(every_type_has_maples_arguments_and_no_more),
	  LIVE_TEST(a_long_log_has_slices_a_window_and_its_losses), LIVE_TEST(a_log_keeps_its_order_and_claims_no_time),
	  LIVE_TEST(a_cut_log_imports_up_to_the_cut), LIVE_TEST(a_refusal_leaves_nothing_behind))

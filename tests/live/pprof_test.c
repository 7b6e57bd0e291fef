/* The pprof and folded exports: go tool pprof must find the totals of the reports, and of the workload itself. */
#include "tests/live/viewers.h"
#include "tests/unit/synthetic.h"

#define PID 100

static void export_both(const char *capture, const char *profile, const char *const *options)
{
	unlink("profile.pb.gz");
	unlink("profile.folded");
	run_ok(argv_join(ARGV(TRACECTL, "export", "pprof", capture, "--profile", profile, "-o", "profile.pb.gz"),
			 options));
	run_ok(argv_join(ARGV(TRACECTL, "export", "folded", capture, "--profile", profile, "-o", "profile.folded"),
			 options));
}

static void assert_total(const char *unit, const char *focus, uint64_t expected)
{
	assert_true(expected > 0);
	assert_int_equal(folded_total("profile.folded", focus), expected);
	assert_int_equal(pprof_total("profile.pb.gz", unit, focus), expected);
}

static void a_live_capture_gives_the_reports_totals(void **state)
{
	struct process *recorded = record_launched("capture", NULL, ARGV(WORKLOAD("exhibit")));
	json_t *heap = report_rows("heap", "capture", NULL);

	assert_lossless("capture");
	export_both("capture", "heap", NULL);
	assert_total("B", "", rows_sum(heap, "live_bytes"));
	assert_total("B", "forget_receipt", truth(recorded, "leaked"));
	assert_contains(pprof("-top", "profile.pb.gz"), "File: exhibit");

	export_both("capture", "alloc", NULL);
	assert_total("B", "", rows_sum(heap, "allocated_bytes"));
	assert_total("B", "count_change", truth(recorded, "churned"));

	export_both("capture", "locks", NULL);
	assert_total("ns", "", rows_sum(report_rows("locks", "capture", NULL), "wait_ns"));
	assert_contains(pprof("-tags", "profile.pb.gz"), "till_lock");
	export_both("capture", "locks", ARGV("--idle"));
	assert_total("ns", "", rows_sum(report_rows("locks", "capture", ARGV("--idle")), "wait_ns"));

	export_both("capture", "offcpu", NULL);
	assert_total("ns", "", rows_sum(report_rows("threads", "capture", NULL), "blocked_ns"));
	assert_contains(file_text("profile.folded"), "a\\x3bb\\n\\x1b[31m\\xff;");
	assert_contains(file_text("profile.folded"), ";cashier;</script><img src=x onerror=alert(1)>\\x3ba;");
	assert_lacks(pprof("-tags", "profile.pb.gz"), "\033");

	assert_refused(tracectl("export", "pprof", "capture", "--profile", "cpu", "-o", "cpu.pb.gz"), 1,
		       "--zones profile");
	assert_int_equal(access("cpu.pb.gz", F_OK), -1);
}

static void samples_keep_their_window_and_losses(void **state)
{
	struct synthetic *capture = at_test_end((void (*)(void *))synthetic_free, synthetic_new());
	uint32_t stacks[] = {synthetic_stack(capture, "hot<main"), synthetic_stack(capture, "hot<main"),
			     synthetic_stack(capture, "cold<main"), 0};

	synthetic_zones(capture, ZONE_BIT(ZONE_PROFILE));
	synthetic_process(capture, 0, PID, "app");
	for (uint64_t i = 0; i < 12; i++)
		synthetic_add(capture, ENTRY(100 * i, PID, EV_CPU_SAMPLE, ARGS(1000), .stack = stacks[i % 4]));
	synthetic_add(capture, ENTRY(1200, 0, EV_DATA_LOSS, ARGS(7, LOSS_RING_FULL, 1300)));

	export_both(synthetic_finish(capture), "cpu", ARGV("--from", "400ns", "--to", "1000ns"));
	assert_string_equal(file_text("profile.folded"), "[7 events lost];app;main;hot 4000\n"
							 "[7 events lost];app;main;cold 2000\n"
							 "[7 events lost];app;[no stack] 1000\n");
	assert_total("ns", "hot", 4000);
	assert_contains(pprof("-top", "profile.pb.gz"), "| lost 7 |");
	assert_contains(pprof("-comments", "profile.pb.gz"), "Warning: ");
}

LIVE_MAIN(LIVE_TEST(a_live_capture_gives_the_reports_totals), LIVE_TEST(samples_keep_their_window_and_losses))

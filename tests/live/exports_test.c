/* Each export of a recorded workload, compared with the reports and with what the workload says of itself. */
#include "tests/harness/viewers.h"

static const char *as_text(json_t *value)
{
	return at_test_end(free, json_dumps(value, 0));
}

static void ctf_has_equal_counts(void **state)
{
	struct process *recorded = record_launched("capture", NULL, ARGV(WORKLOAD("exhibit")));

	assert_lossless("capture");
	tracectl_ok("export", "ctf", "capture", "-o", "ctf");
	assert_ctf_agrees("ctf", "capture");
	assert_int_equal(count_text(babeltrace("ctf/ust")->out, "{ size = 1000, ptr = "), truth(recorded, "rounds"));
}

/* On a loaded machine the longest wait may be behind a teller that has no CPU, and not behind the auditor. */
static void the_banks_page_leads_to_the_holder(void)
{
	record_launched("bank", ARGV("--zones", "sched,lockwait,pthread"), ARGV(WORKLOAD("bank")));
	tracectl_ok("export", "html", "bank", "-o", "bank.html");
	page_open("bank.html");
	assert_shown("#who", "mutex ledger_lock");
	page_click(".layer .object|ledger_lock");
	page_click("#who button|Show in the timeline");
	assert_shown("#timeline .inspector", "on mutex ledger_lock in ");
	assert_shown("#timeline .inspector .stack", "pthread_mutex_lock");
	page_click("#timeline button|Go to the holder");
	assert_shown("#timeline .inspector .title", ": held ledger_lock for ");
}

static void html_shows_its_findings_and_names_as_text(void **state)
{
	record_launched("capture", NULL, ARGV(WORKLOAD("exhibit"), "25"));
	tracectl_ok("export", "html", scratch_path("capture"), "-o", "page.html");

	json_t *seen = page_probe("page.html", "FORGET_rec");
	const char *text = json_text_at(seen, "text"), *lanes = as_text(json_at(seen, "timeline.lanes"));

	assert_contains(text, json_text_at(tracectl_json("report", "locks", "capture"), "finding"));
	assert_contains(text, json_text_at(tracectl_json("report", "heap", "capture"), "finding"));
	assert_contains(text, "</script><img src=x onerror=alert(1)>;a");
	assert_contains(lanes, "\"</script><b>x/");
	assert_contains(lanes, "\"a;b\\\\u000a\\\\u001b[31m\\\\xff/");
	assert_contains(lanes, "Live heap");
	assert_int_equal(json_int_at(seen, "timeline.blank"), 0);
	assert_contains(as_text(json_at(seen, "flames.Lock waits.labels")), "till_lock");
	assert_contains(as_text(json_at(seen, "flames.With idle time.labels")), "cashier");
	assert_true(starts_with(json_text_at(seen, "flames.Live heap.matched"), "50 KB ("));
	assert_int_equal(json_int_at(seen, "flames.Live heap.highlighted"), 1);
	assert_lacks(file_text("page.html"), scratch_path("capture"));
	the_banks_page_leads_to_the_holder();
}

static void maple_goes_out_and_comes_back(void **state)
{
	record_attached("attached", ARGV("--zones", "syscall,pthread,heap"), ARGV(WORKLOAD("churn"), "2", "50"));
	tracectl_ok("export", "maple", "attached", "-o", "log");
	assert_true(assert_lossless("attached")->counts[EV_AFTER_PTHREAD_MUTEX_LOCK] >= 100);
	assert_maple_agrees("log", "attached");
	assert_contains(maple_decode("LogSliceProto", "log/1"),
			"slice_no: 1\nentry {\n  type: LOG_ENTRY_PROGRAM_START");
}

static void perfetto_agrees_with_the_reports(void **state)
{
	struct process *recorded = record_launched("capture", NULL, ARGV(WORKLOAD("exhibit")));
	const struct trace_summary *summary = assert_lossless("capture");
	json_t *lock = json_at(report_rows("locks", "capture", NULL), "0");
	const char *arrows = "from flow join slice a on a.id = slice_out join slice b on b.id = slice_in";
	const char *trace = export_perfetto("capture", NULL);

	assert_string_equal(json_text_at(lock, "name"), "till_lock");
	assert_perfetto_agrees(trace, "capture", NULL);
	/* clang-format off */
	assert_perfetto(trace,
		/* Each wait for this lock ends with a release by the other thread. */
		fmt("select count(*) %s where extract_arg(a.arg_set_id, 'debug.object') = 'till_lock' "
		    "and a.track_id != b.track_id and a.ts <= b.ts", arrows), number(json_int_at(lock, "count")),
		"select count(*) from slice where category = 'lock_hold' and name = 'till_lock'", truth_text(recorded, "rounds"),
		"select count(*) from slice where name = 'malloc'", number(summary->counts[EV_AFTER_MALLOC]),
		"select cast(value as int) from counter order by ts desc limit 1",
		number(rows_sum(report_rows("heap", "capture", NULL), "live_bytes")),
		"select count(*) > 0 from thread_state s join thread t on t.utid = s.waker_utid where t.name = '</script><b>x'", "1",
		"select count(*) from thread join process using (upid) where process.name = 'exhibit'", "3",
		"select count(*) from thread where name = 'a;b\\n\\x1b[31m\\xff'", "1");
	/* clang-format on */

	const char *const *window = ARGV("--from", fmt("%lluns", (unsigned long long)json_int_at(lock, "wait_ns") / 2),
					 "--to", fmt("%lluns", (unsigned long long)summary->to_ns - 10 * NS_PER_MS));

	assert_perfetto_agrees(export_perfetto("capture", window), "capture", window);
}

static void pprof_gives_the_reports_totals(void **state)
{
	struct process *recorded = record_launched("capture", NULL, ARGV(WORKLOAD("exhibit")));
	json_t *heap = report_rows("heap", "capture", NULL);

	assert_lossless("capture");
	export_profiles("capture", "heap", NULL);
	assert_profiles_total("B", "", rows_sum(heap, "live_bytes"));
	assert_profiles_total("B", "forget_receipt", truth(recorded, "leaked"));
	assert_contains(pprof("-top", "profile.pb.gz"), "File: exhibit");

	export_profiles("capture", "alloc", NULL);
	assert_profiles_total("B", "", rows_sum(heap, "allocated_bytes"));
	assert_profiles_total("B", "count_change", truth(recorded, "churned"));

	export_profiles("capture", "locks", NULL);
	assert_profiles_total("ns", "", rows_sum(report_rows("locks", "capture", NULL), "wait_ns"));
	assert_contains(pprof("-tags", "profile.pb.gz"), "till_lock");
	export_profiles("capture", "locks", ARGV("--idle"));
	assert_profiles_total("ns", "", rows_sum(report_rows("locks", "capture", ARGV("--idle")), "wait_ns"));

	export_profiles("capture", "offcpu", NULL);
	assert_profiles_total("ns", "", rows_sum(report_rows("threads", "capture", NULL), "blocked_ns"));
	assert_contains(file_text("profile.folded"), "a\\x3bb\\n\\x1b[31m\\xff;");
	assert_contains(file_text("profile.folded"), ";cashier;</script><img src=x onerror=alert(1)>\\x3ba;");
	assert_lacks(pprof("-tags", "profile.pb.gz"), "\033");

	record_launched("unsampled", ARGV("--zones", "sched"), ARGV("true"));
	assert_refused(tracectl("export", "pprof", "unsampled", "--profile", "cpu", "-o", "cpu.pb.gz"), 1,
		       "--zones profile");
	assert_int_equal(access("cpu.pb.gz", F_OK), -1);
}

LIVE_MAIN(LIVE_TEST(ctf_has_equal_counts), LIVE_TEST(html_shows_its_findings_and_names_as_text),
	  LIVE_TEST(maple_goes_out_and_comes_back), LIVE_TEST(perfetto_agrees_with_the_reports),
	  LIVE_TEST(pprof_gives_the_reports_totals))

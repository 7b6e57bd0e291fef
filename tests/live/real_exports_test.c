/* Captures of real programs go into every viewer. */
#include "tests/harness/viewers.h"

static void assert_exports_everywhere(const char *capture)
{
	static const struct {
		const char *profile, *unit, *report, *key;
	} profiles[] = {
		{"heap", "B", "heap", "live_bytes"},
		{"alloc", "B", "heap", "allocated_bytes"},
		{"locks", "ns", "locks", "wait_ns"},
		{"offcpu", "ns", "threads", "blocked_ns"},
	};

	assert_lossless(capture);
	tracectl_ok("export", "csv", capture, "-o", "events.csv");
	tracectl_ok("export", "ctf", capture, "-o", "ctf");
	tracectl_ok("export", "maple", capture, "-o", "maple");
	tracectl_ok("export", "perfetto", capture, "-o", "trace");
	tracectl_ok("export", "html", capture, "-o", "page.html");
	assert_ctf_agrees("ctf", capture);
	assert_maple_agrees("maple", capture);

	for (size_t i = 0; i < ARRAY_SIZE(profiles); i++) {
		const char *name = profiles[i].profile, *folded = fmt("%s.folded", name);
		uint64_t total = rows_sum(report_rows(profiles[i].report, capture, NULL), profiles[i].key);

		tracectl_ok("export", "folded", capture, "--profile", name, "-o", folded);
		tracectl_ok("export", "pprof", capture, "--profile", name, "-o", name);
		assert_int_equal(folded_total(folded, ""), total);
		assert_int_equal(pprof_total(name, profiles[i].unit, ""), total);
	}

	json_t *seen = page_probe("page.html", "");

	assert_contains(json_text_at(seen, "text"),
			json_text_at(tracectl_json("report", "threads", capture), "finding"));
	assert_true(json_array_size(json_at(seen, "timeline.lanes")) > 3);
	if (in_full_run())
		assert_perfetto_agrees("trace", capture, NULL);
}

static void pigz_exports_in_every_format(void **state)
{
	require_program("pigz");
	shell_ok("seq 400000 >numbers");
	record_launched("capture", NULL, ARGV("pigz", "-p", "4", "numbers"));
	assert_exports_everywhere("capture");
	page_click("#cpu th|Total");
	assert_page("probe.all('#cpu td:first-child').some((cell) => cell.textContent === 'deflate')");
}

static void memcached_exports_in_every_format(void **state)
{
	struct server *server = memcached_start(NULL);

	attach("capture", ARGV("--zones", "sched,lockwait,syscall,pthread,heap"), server->process->pid);
	memcached_exercise(server, 300);
	detach("capture");
	assert_exports_everywhere("capture");
}

static void the_other_zones_reach_the_viewers(void **state)
{
	record_launched("capture",
			ARGV("--zones", "sched,syscall,vm,fault,irq,profile,user,function,memory", "--function",
			     "annotate", "--memory", "main", "--usdt", "shop:*", "--level", "data"),
			ARGV(WORKLOAD("user_events")));
	const uint64_t *counts = assert_lossless("capture")->counts;

	assert_true(counts[EV_VM_MAP] && counts[EV_PAGE_FAULT] && counts[EV_BEFORE_MEM_READ] &&
		    counts[EV_FUNCTION_ENTRY]);
	for (const char *const *format = ARGV("ctf", "maple", "perfetto", "html"); *format; format++)
		tracectl_ok("export", *format, "capture", "-o", *format);
	assert_ctf_agrees("ctf", "capture");
	assert_maple_agrees("maple", "capture");
	assert_contains(file_text("html"), "on a cold page");
	if (!in_full_run())
		return;
	/* clang-format off */
	assert_perfetto("perfetto",
		"select group_concat(name) from (select name from slice where category in ('function', 'user') and dur > 0 order by ts)",
		"annotate,request",
		"select count(*) from slice where name in ('shop:sale', 'on a cold page')", "2",
		"select cast(value as int) from counter join counter_track t on t.id = track_id where t.name = 'queue'", "-5",
		"select count(*) from slice where name = 'PAGE_FAULT'", number(counts[EV_PAGE_FAULT]),
		"select count(*) from slice where category = 'irq' and dur >= 0", number(counts[EV_IRQ_ENTRY] + counts[EV_SOFTIRQ_ENTRY]),
		"select count(*) from perf_sample", number(counts[EV_CPU_SAMPLE]));
	/* clang-format on */
}

LIVE_MAIN(LIVE_TEST(the_other_zones_reach_the_viewers), LIVE_TEST(pigz_exports_in_every_format),
	  LIVE_TEST(memcached_exports_in_every_format))

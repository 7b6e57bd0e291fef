/* Real RTEMS recordings go into the viewers. */
#include "tests/harness/viewers.h"

static void export_sample(const char *name)
{
	import_sample(name);
	tracectl_ok("export", "ctf", "capture", "-o", "ctf");
	tracectl_ok("export", "perfetto", "capture", "-o", "trace");
	assert_ctf_agrees("ctf", "capture");
}

static void an_rtems_text_record_keeps_its_threads(void **state)
{
	export_sample("rtems-v5.txt");
	assert_contains(babeltrace("ctf")->out, "name = \"swi6: task queu\"");
	assert_perfetto("trace", "select count(*) from thread where tid != 0 and not is_main_thread", "99",
			"select count(distinct name) from thread where name in ('IDLE', 'swi6: task queu')", "2");
}

static void an_rtems_binary_record_keeps_its_switches(void **state)
{
	const char *runs = "from sched join thread using (utid) where tid != 0";

	export_sample("rtems-v4-le32.bin");
	/* The record has one switch-in more, whose switch-out was overwritten. */
	assert_int_equal(count_text(babeltrace("ctf")->out, " sched_switch: "), 4061);
	tracectl_ok("export", "html", "capture", "-o", "page.html");
	assert_true(json_array_size(json_at(page_probe("page.html", ""), "timeline.lanes")) > 1);
	assert_perfetto("trace", fmt("select sum(dur) %s", runs),
			number(rows_sum(report_rows("threads", "capture", NULL), "running_ns")),
			fmt("select count(*) %s", runs), "4061"); /* the 4,062nd begins as the record ends */
}

LIVE_MAIN(LIVE_TEST(an_rtems_text_record_keeps_its_threads), LIVE_TEST(an_rtems_binary_record_keeps_its_switches))

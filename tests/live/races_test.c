/* report races finds a planted race, and none in its healthy twins. */
#include "tests/harness/live.h"

static void assert_access(json_t *access, const struct process *workload)
{
	bool writes = streq(json_text_at(access, "kind"), "write");

	assert_int_equal(json_int_at(access, "tid"), truth(workload, writes ? "writer" : "reader"));
	assert_contains(json_text_at(access, "location"),
			writes ? "shared_deposit (racing.c:" : "shared_audit (racing.c:");
}

static void assert_planted_race(const char *const *settings)
{
	struct process *workload = record_launched("capture", settings, ARGV(WORKLOAD("racing"), "none"));
	json_t *report = tracectl_json("report", "races", "capture", "--lines");

	assert_lossless("capture");
	assert_int_equal(json_int_at(report, "row_count"), 1);
	assert_string_equal(json_text_at(report, "rows.0.name"), "balance");
	assert_string_equal(json_text_at(report, "rows.0.address"), truth_text(workload, "balance"));
	assert_string_not_equal(json_text_at(report, "rows.0.accesses.0.kind"),
				json_text_at(report, "rows.0.accesses.1.kind"));
	assert_access(json_at(report, "rows.0.accesses.0"), workload);
	assert_access(json_at(report, "rows.0.accesses.1"), workload);
}

static void a_planted_race_is_found_in_probed_functions(void **state)
{
	assert_planted_race(ARGV("--zones", "pthread", "--memory", "shared_*"));
}

static void a_planted_race_is_found_on_a_watched_variable(void **state)
{
	assert_planted_race(ARGV("--zones", "pthread", "--watch", "balance"));
}

static void its_healthy_twins_have_none(void **state)
{
	static const char *const twins[] = {"mutex", "atomics", "condition", "barrier", "join"};

	for (size_t i = 0; i < ARRAY_SIZE(twins); i++) {
		struct process *workload = record_launched(twins[i], ARGV("--zones", "pthread", "--memory", "shared_*"),
							   ARGV(WORKLOAD("racing"), twins[i]));
		json_t *report = tracectl_json("report", "races", twins[i]);

		assert_lossless(twins[i]);
		check(json_int_at(report, "row_count") == 0, "%s: %s", twins[i], json_text_at(report, "finding"));
		assert_int_equal(json_int_at(report, "compared"), truth(workload, "accesses"));
	}
}

static void page_of_a_capture_elsewhere_has_the_same_answer(void **state)
{
	shell_ok("mkdir below");
	record_launched("below/capture", ARGV("--zones", "pthread", "--memory", "shared_*"),
			ARGV(WORKLOAD("racing"), "atomics"));
	tracectl_ok("export", "html", "below/capture", "-o", "page.html");
	assert_contains(file_text("page.html"),
			json_text_at(tracectl_json("report", "races", "below/capture"), "finding"));
}

LIVE_MAIN(LIVE_TEST(page_of_a_capture_elsewhere_has_the_same_answer),
	  LIVE_TEST(a_planted_race_is_found_in_probed_functions),
	  LIVE_TEST(a_planted_race_is_found_on_a_watched_variable), LIVE_TEST(its_healthy_twins_have_none))

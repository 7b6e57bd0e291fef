/* A store with real captures: it agrees with the local reports, and `make demo-fleet` shows the regression. */
#include "tests/harness/fleet_captures.h"
#include "tests/harness/store.h"

struct answers {
	json_t *local, *fleet;
};

/* Each capture is pushed as a service of its own name. */
static struct answers ask_both(const struct store *store, const char *capture, const char *kind)
{
	return (struct answers){.local = tracectl_json("report", kind, capture),
				.fleet = tracectl_json("fleet", "report", kind, "--service", capture, "--store",
						       store->url, "--top", "0")};
}

static void assert_agree(json_t *fleet, json_t *local, const char *const *keys)
{
	check(fleet && local, "a row is missing");
	for (; *keys; keys++) {
		if (json_is_number(json_at(local, *keys)))
			assert_near(json_number_at(fleet, *keys), json_number_at(local, *keys), *keys);
		else
			check(json_equal(json_at(fleet, *keys), json_at(local, *keys)), "%s differs", *keys);
	}
}

/* The sum over the rows that have this text, which a store may have merged. */
static double sum_of(json_t *answer, const char *key, const char *text, const char *figure)
{
	double sum = 0;
	json_t *row;

	for (size_t i = 0; (row = json_array_get(json_at(answer, "rows"), i)); i++)
		if (streq(json_text_at(row, key), text))
			sum += json_number_value(json_at(row, figure));
	return sum;
}

static void assert_sums_agree(struct answers answers, const char *key, const char *figure)
{
	json_t *row;

	for (size_t i = 0; (row = json_array_get(json_at(answers.local, "rows"), i)); i++)
		assert_near(sum_of(answers.fleet, key, json_text_at(row, key), figure),
			    sum_of(answers.local, key, json_text_at(row, key), figure), figure);
}

static void assert_cpu_agrees(struct answers cpu)
{
	json_t *row;

	assert_agree(cpu.fleet, cpu.local, ARGV("samples", "total_ns", "kernel_ns", "recorded_ns", "row_count"));
	assert_non_null(find_row(cpu.fleet, "name", "sort_catalog"));
	for (size_t i = 0; (row = json_array_get(json_at(cpu.local, "rows"), i)); i++)
		assert_agree(find_row(cpu.fleet, "name", json_text_at(row, "name")), row,
			     ARGV("self_ns", "total_ns", "kernel_ns", "samples", "stack", "stack_kinds"));
	assert_contains(run_ok(ARGV("readelf", "-n", WORKLOAD("regressed/shop")))->out,
			fmt("Build ID: %s\n", json_text_at(cpu.fleet, "builds.0.build_id")));
	assert_true(json_number_at(cpu.fleet, "counters.user_ns_per_second") > 0);
}

static void assert_findings_agree(struct answers findings)
{
	json_t *first = json_at(findings.local, "rows.0");

	assert_sums_agree(findings, "cause", "share");
	/* Otherwise two are one row in the store, and rank together. */
	if (json_int_at(findings.fleet, "row_count") == json_int_at(findings.local, "row_count"))
		assert_agree(json_at(findings.fleet, "rows.0"), first,
			     ARGV("cause", "share", "function", "object", "stack", "finding"));
}

static void record_and_compare(const struct store *store, const char *capture, const char *const *settings)
{
	record_launched(capture, settings, ARGV(WORKLOAD("regressed/shop"), "2"));
	tracectl_ok("fleet", "push", capture, "--service", capture, "--store", store->url);
	struct answers locks = ask_both(store, capture, "locks"), waits = ask_both(store, capture, "waits");

	assert_cpu_agrees(ask_both(store, capture, "cpu"));
	assert_agree(locks.fleet, locks.local, ARGV("wait_ns"));
	assert_agree(find_row(locks.fleet, "name", "catalog_lock"), find_row(locks.local, "name", "catalog_lock"),
		     ARGV("kind", "wait_ns", "count"));
	assert_agree(
		tracectl_json("fleet", "report", "locks", "--by-stack", "--service", capture, "--store", store->url),
		locks.local, ARGV("wait_ns"));
	assert_agree(waits.fleet, waits.local, ARGV("wait_ns"));
	assert_sums_agree(waits, "class", "wait_ns");
	assert_sums_agree(waits, "class", "count");
	assert_sums_agree(ask_both(store, capture, "growth"), "kind", "per_second");
	assert_findings_agree(ask_both(store, capture, "summary"));
}

static void a_fleet_of_one_agrees_with_the_local_reports(void **state)
{
	struct store *store = store_start();

	record_and_compare(store, "sampled", NULL);
	record_and_compare(store, "whole", ARGV("--zones", "sched,lockwait,profile,counters,growth"));
	assert_non_null(find_row(ask_both(store, "whole", "growth").fleet, "kind", "descriptors"));
}

static void the_demo_shows_the_regression(void **state)
{
	require_bpf();
	require_store();
	const char *out = run_slow(ARGV(source_path("scripts/demo-fleet.sh"), build_path(".")))->out;

	assert_contains(out, "0 -> 1  sort_catalog < look_up_price");
	assert_contains(out, "-> 1  catalog_lock in look_up_price");
	assert_contains(out, "web3-1.1.trace\n");
}

LIVE_MAIN(LIVE_TEST(a_fleet_of_one_agrees_with_the_local_reports), LIVE_TEST(the_demo_shows_the_regression))

/* Whether the verifier takes a program depends on the compiler as well as the kernel. So every zone is loaded from this
 * build, and from each of build/compilers that TRACERD_TEST_COMPILERS names: see mk/platforms.mk. */
#include "proto/events.h"
#include "tests/harness/live.h"

static void assert_doctor_loads_the_zones(const char *program)
{
	const char *report = run_ok(ARGV(program, "doctor", "--json"))->out;
	json_t *checks = json_at(parse_json(report), "checks"), *item;
	unsigned loaded = 0;

	for (size_t i = 0; (item = json_array_get(checks, i)); i++)
		if (starts_with(json_text_at(item, "name"), "zone ") && streq(json_text_at(item, "result"), "ok"))
			loaded++;
	check(loaded == ZONE_COUNT, "%s loads %u zones of %d:\n%s", program, loaded, ZONE_COUNT, report);
}

static void assert_records_every_zone(const char *program, const char *capture)
{
	const char *zones = zone_name(ZONE_SCHED);

	for (enum zone zone = ZONE_SCHED + 1; zone < ZONE_COUNT; zone++)
		zones = fmt("%s,%s", zones, zone_name(zone));
	run_ok(ARGV(program, "record", "-o", capture, "--zones", zones, "--function", "annotate", "--memory", "main",
		    "--usdt", "shop:*", "--level", "data", "--", WORKLOAD("user_events")));

	const struct trace_summary *summary = summary_of(capture);

	for (enum zone zone = 0; zone < ZONE_COUNT; zone++)
		check(summary->zones[zone] == ZONE_ON, "%s does not record %s:\n%s", program, zone_name(zone),
		      warnings_of(summary));
	assert_true(summary->counts[EV_PAGE_FAULT] > 0);
	assert_true(summary->counts[EV_BEFORE_MEM_READ] > 0);
	assert_true(summary->counts[EV_FUNCTION_ENTRY] > 0);
}

static void this_build_loads_every_zone(void **state)
{
	require_bpf();
	assert_doctor_loads_the_zones(TRACECTL);
	assert_records_every_zone(TRACECTL, "capture");
}

static void builds_by_other_compilers_load_every_zone(void **state)
{
	char *names = fmt("%s", getenv("TRACERD_TEST_COMPILERS") ?: "");

	if (!*names)
		live_skip("it needs the builds by other compilers: make test-vm");
	require_bpf();
	for (const char *name; (name = strsep(&names, " "));) {
		const char *program = build_path(fmt("compilers/%s/tracectl", name));

		assert_doctor_loads_the_zones(program);
		assert_records_every_zone(program, name);
	}
}

LIVE_MAIN(LIVE_TEST(this_build_loads_every_zone), LIVE_TEST(builds_by_other_compilers_load_every_zone))

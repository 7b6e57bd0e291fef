/* tracectl doctor tells a machine that can record from one that cannot, and names the way out. */
#include "proto/events.h"
#include "tests/harness/live.h"

static json_t *finding(json_t *report, const char *name)
{
	json_t *each;
	size_t i;

	json_array_foreach(json_at(report, "checks"), i, each)
	{
		if (streq(json_text_at(each, "name"), name))
			return each;
	}
	live_fail("doctor has no check called %s", name);
}

static void root_can_record_with_or_without_a_daemon(void **state)
{
	require_bpf();
	assert_contains(tracectl_ok("doctor")->out, "Recording works here.");

	json_t *report = tracectl_json("doctor");
	assert_true(json_is_true(json_at(report, "can_record")));
	assert_string_equal(json_text_at(finding(report, "ptrace"), "result"), "ok");
	assert_contains(json_text_at(finding(report, "daemon"), "detail"), "no tracerd is listening");

	daemon_start();
	assert_string_equal(json_text_at(finding(tracectl_json("doctor"), "daemon"), "result"), "ok");
}

static void every_zone_loads_whole(void **state)
{
	require_bpf();
	json_t *report = tracectl_json("doctor", "--verbose");

	for (unsigned zone = 0; zone < ZONE_COUNT; zone++) {
		json_t *found = finding(report, fmt("zone %s", zone_name(zone)));

		check(streq(json_text_at(found, "result"), "ok"), "%s\n%s", json_text_at(found, "detail"),
		      json_text_at(report, "log"));
	}
	assert_contains(json_text_at(report, "log"), "libbpf v");
}

static void missing_capabilities_are_named(void **state)
{
	require_bpf();
	struct process *doctor = run(ARGV("setpriv", "--bounding-set=-bpf,-sys_admin,-perfmon", TRACECTL, "doctor"));

	assert_int_equal(doctor->status, 1);
	assert_contains(doctor->out, "missing cap_bpf, cap_perfmon, cap_sys_admin");
	assert_contains(doctor->out, "Recording does not work here");
}

static void pid_namespace_is_named_and_still_records(void **state)
{
	const char *const *inside = ARGV("unshare", "--pid", "--fork", "--mount-proc", TRACECTL);

	require_bpf();
	assert_contains(run_ok(argv_join(inside, ARGV("doctor")))->out, "in a PID namespace");
	run_ok(argv_join(inside, ARGV("record", "-o", "capture", "--", WORKLOAD("family"), "leaf", "7002")));
	assert_true(count_with_arg("capture", BEFORE_MALLOC, size, 7002) > 0);
}

LIVE_MAIN(LIVE_TEST(root_can_record_with_or_without_a_daemon), LIVE_TEST(every_zone_loads_whole),
	  LIVE_TEST(missing_capabilities_are_named), LIVE_TEST(pid_namespace_is_named_and_still_records))

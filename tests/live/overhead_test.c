/* --max-overhead: which zone is shed, when none is, and who is told. */
#include "tests/harness/puppet.h"

static const char *zone_state(const char *name, const char *zone)
{
	return json_text_at(listed(name), fmt("zones.%s", zone));
}

static double percent(const char *name, const char *key)
{
	return json_number_value(json_at(listed(name), key));
}

static void assert_shed_with_cost(const char *text)
{
	check(strstr(text, "shed  pthread (about ") || strstr(text, "shed  pthread (over 500%)"), "not shed in:\n%s",
	      text);
}

static void busy_process_sheds_its_costliest_zone(void **state)
{
	struct process *daemon = daemon_start(), *puppet = puppet_start(NULL);
	uint64_t shed_ns = 0;

	order(puppet, "spin-locks");
	const char *said = tracectl_ok("start", pid_of(puppet), "--name", "busy", "-o", "capture")->out;

	assert_contains(said, "overhead limit 5%");
	assert_shed_with_cost(said);
	assert_contains(said, "name them in --zones");
	assert_shed_with_cost(tracectl_ok("status")->out);
	process_expect(daemon, "busy: pthread is shed");
	order(puppet, "malloc 10 7001");
	WAIT_UNTIL(percent("busy", "cost_percent") <= 5);
	WAIT_UNTIL(strstr(json_text_at(listed("busy"), "zone_reasons.pthread"), "detaching took"));
	tracectl_ok("stop", "busy");

	assert_int_equal(count_mallocs("capture", 7001), 10);
	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->type == EV_ZONE_STATE && entry->as.ZONE_STATE.state == ZONE_SHED &&
		    entry->as.ZONE_STATE.took && !shed_ns) {
			assert_int_equal(entry->as.ZONE_STATE.zone, ZONE_PTHREAD);
			assert_true(entry->as.ZONE_STATE.cost_ppm > 50000);
			shed_ns = entry->time_ns;
		}
		if (entry->type == EV_BEFORE_PTHREAD_MUTEX_LOCK && shed_ns)
			assert_true(entry->time_ns <= shed_ns);
	}
	assert_true(shed_ns > 0);
	assert_string_equal(json_text_at(tracectl_json("info", "capture"), "zones.pthread"), "shed");
	assert_contains(tracectl_ok("report", "threads", "capture")->out, "pthread was shed");
}

static void zone_is_shed_when_the_load_comes_and_set_brings_it_back(void **state)
{
	struct process *puppet = puppet_start(NULL);

	attach("capture", ARGV("--zones", "syscall,heap", "--max-overhead", "5%"), puppet->pid);
	assert_string_equal(zone_state("capture", "syscall"), "on");
	order(puppet, "spin-syscalls");
	WAIT_UNTIL(streq(zone_state("capture", "syscall"), "shed"));
	assert_string_equal(zone_state("capture", "heap"), "on");
	assert_contains(tracectl_ok("status")->out, "raise --max-overhead");
	order(puppet, "rest");
	assert_string_equal(json_text_at(tracectl_json("set", "capture", "--zones", "syscall,heap"), "zones.syscall"),
			    "on");
}

static void named_zones_have_no_limit_but_count_against_others(void **state)
{
	struct process *puppet = puppet_start(NULL);

	attach("named", ARGV("--zones", "pthread", "--ring", "100ms"), puppet->pid);
	attach("limited", ARGV("--zones", "heap", "--max-overhead", "50%"), puppet->pid);
	order(puppet, "spin-locks");
	WAIT_UNTIL(percent("named", "cost_percent") > 50);
	WAIT_UNTIL((order(puppet, "malloc 500 7001"), order(puppet, "free"),
		    streq(zone_state("limited", "heap"), "shed")));
	assert_contains(json_text_at(listed("limited"), "zone_reasons.heap"), "for other captures");
	assert_string_equal(zone_state("named", "pthread"), "on");
}

static void launched_command_has_no_limit_unless_given(void **state)
{
	const char *const *churn = ARGV(WORKLOAD("churn"), "1", fmt("%u", 100000 / time_scale() / time_scale()));

	record_launched("free", ARGV("--stacks", "none"), churn);
	assert_int_equal(summary_of("free")->zones[ZONE_PTHREAD], ZONE_ON);
	assert_true(summary_of("free")->cost_ppm > 50000);

	struct process *record = puppet_start(ARGV(TRACECTL, "record", "-o", "limited", "--max-overhead", "5%", "--"));

	order(record, "spin-locks");
	process_expect(record, "shed  pthread");
	process_wait_ok(record);
	assert_int_equal(summary_of("limited")->zones[ZONE_PTHREAD], ZONE_SHED);
}

static void cost_to_other_processes_is_shown(void **state)
{
	attach("capture", ARGV("--zones", "syscall"), puppet_start(NULL)->pid);
	order(puppet_start(NULL), "spin-syscalls");
	WAIT_UNTIL(strstr(tracectl_ok("status")->out, "costs other processes"));
}

LIVE_MAIN(LIVE_TEST(busy_process_sheds_its_costliest_zone),
	  LIVE_TEST(zone_is_shed_when_the_load_comes_and_set_brings_it_back),
	  LIVE_TEST(named_zones_have_no_limit_but_count_against_others),
	  LIVE_TEST(launched_command_has_no_limit_unless_given), LIVE_TEST(cost_to_other_processes_is_shown))

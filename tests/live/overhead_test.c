/* --max-overhead: which zone is sampled or shed, when none is, and who is told. */
#include <sys/syscall.h>

#include "tests/harness/puppet.h"

static const char *zone_state(const char *name, const char *zone)
{
	return json_text_at(listed(name), fmt("zones.%s", zone));
}

static double percent(const char *name, const char *key)
{
	return json_number_value(json_at(listed(name), key));
}

/* What becomes of a zone of uprobes that does not fit. */
static const char *cut_state(void)
{
	return kernel_has("uprobe_multi") ? "sampled" : "shed";
}

static void assert_listed_as_cut(const char *text, const char *zone)
{
	const char *line = strstr(text, fmt("\n%s  ", cut_state())) ?: "\n";
	const char *named = strstr(line, fmt(" %s (", zone));

	check(named && named < strchr(line + 1, '\n'), "%s is not %s in:\n%s", zone, cut_state(), text);
}

static void busy_process_cuts_only_the_zone_that_it_floods(void **state)
{
	struct process *puppet = puppet_start(NULL);

	daemon_start();
	order(puppet, "spin-locks");
	const char *said = tracectl_ok("start", pid_of(puppet), "--name", "busy", "-o", "capture")->out;

	assert_contains(said, "overhead limit 2%");
	assert_listed_as_cut(said, "pthread");
	assert_listed_as_cut(tracectl_ok("status")->out, "pthread");
	assert_contains(json_text_at(listed("busy"), "zone_reasons.pthread"), "and the limit is 2%");
	order(puppet, "malloc 10 7001");
	pass_time(1500);
	WAIT_UNTIL(percent("busy", "cost_percent") <= 2.0 * time_scale());
	tracectl_ok("stop", "busy");

	assert_int_equal(count_mallocs("capture", 7001), 10);
	json_t *info = tracectl_json("info", "capture");

	assert_string_equal(json_text_at(info, "zones.pthread"), cut_state());
	assert_string_equal(json_text_at(info, "zones.heap"), "on");
	assert_string_equal(json_text_at(info, "zones.profile"), "on");
	assert_true(json_number_value(json_at(info, "coverage.pthread")) < 0.5);
}

static void zone_is_sampled_when_the_load_comes_and_whole_when_it_goes(void **state)
{
	struct process *puppet = puppet_start(NULL);

	attach("capture", ARGV("--zones", "syscall,heap", "--max-overhead", "5%"), puppet->pid);
	assert_string_equal(zone_state("capture", "syscall"), "on");
	order(puppet, "spin-syscalls");
	WAIT_UNTIL(streq(zone_state("capture", "syscall"), "sampled"));
	assert_string_equal(zone_state("capture", "heap"), "on");
	order(puppet, "rest");
	WAIT_UNTIL(streq(zone_state("capture", "syscall"), "on"));
	order(puppet, "noise 100");
	detach("capture");
	assert_int_equal(count_syscalls("capture", SYS_lseek), 100);
}

/* On a kernel that sheds the zone, that takes a try after a pause. */
static void uprobes_come_back_when_the_load_goes(void **state)
{
	struct process *puppet = puppet_start(NULL);

	attach("capture", ARGV("--zones", "pthread", "--max-overhead", "2%"), puppet->pid);
	order(puppet, "spin-locks");
	WAIT_UNTIL(streq(zone_state("capture", "pthread"), cut_state()));
	order(puppet, "rest");
	WAIT_UNTIL(streq(zone_state("capture", "pthread"), "on"));
	order(puppet, "contend");
	order(puppet, "release");
	detach("capture");
	uint64_t locks = 0;

	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->type == EV_ZONE_STATE && entry->as.ZONE_STATE.zone == ZONE_PTHREAD)
			locks = 0;
		locks += entry->type == EV_AFTER_PTHREAD_MUTEX_LOCK &&
			 entry->as.AFTER_PTHREAD_MUTEX_LOCK.mutex == truth(puppet, "lock");
	}
	assert_int_equal(locks, 2);
}

/* Its bursts have no accounts of threads to tell their cost from. */
static void fault_zone_stays_sampled_while_the_load_lasts(void **state)
{
	struct process *puppet = puppet_start(NULL);
	bool was_sampled = false;

	attach("capture", ARGV("--zones", "fault", "--max-overhead", "2%"), puppet->pid);
	order(puppet, "spin-faults");
	WAIT_UNTIL(streq(zone_state("capture", "fault"), "sampled"));
	pass_time(3500);
	detach("capture");
	ENTRY_FOREACH(entry, capture_open("capture")) {
		if (entry->type != EV_ZONE_STATE || entry->as.ZONE_STATE.zone != ZONE_FAULT)
			continue;
		assert_false(was_sampled && entry->as.ZONE_STATE.state == ZONE_ON);
		was_sampled |= entry->as.ZONE_STATE.state == ZONE_SAMPLED;
	}
	assert_true(was_sampled);
}

static void bursts_resume_when_a_process_without_its_first_thread_has_ended(void **state)
{
	struct process *puppet = puppet_start(NULL);
	struct process *leaderless = workload_start(ARGV(WORKLOAD("odd_lives"), "main-exits-first"));

	daemon_start();
	tracectl_ok("start", "-p", fmt("%d,%d", puppet->pid, leaderless->pid), "--name", "both", "--zones", "pthread",
		    "--max-overhead", "2%", "--ring", "100ms");
	order(puppet, "spin-locks");
	WAIT_UNTIL(streq(zone_state("both", "pthread"), "shed"));
	process_wait_ok(leaderless);
	/* To name the limit saves the pause before the next try. */
	WAIT_UNTIL((tracectl_ok("set", "both", "--max-overhead", "2%"), pass_time(300),
		    streq(zone_state("both", "pthread"), cut_state())));
}

static void lifting_the_limit_records_everything_again(void **state)
{
	struct process *puppet = puppet_start(NULL);

	order(puppet, "spin-locks");
	attach("capture", ARGV("--zones", "pthread", "--max-overhead", "2%", "--ring", "100ms"), puppet->pid);
	WAIT_UNTIL(streq(zone_state("capture", "pthread"), cut_state()));
	assert_string_equal(json_text_at(tracectl_json("set", "capture", "--max-overhead", "none"), "zones.pthread"),
			    "on");
	WAIT_UNTIL(percent("capture", "cost_percent") > 50);
	tracectl_ok("set", "capture", "--max-overhead", "2%");
	WAIT_UNTIL(streq(zone_state("capture", "pthread"), cut_state()));
}

static void named_zones_have_no_limit_but_count_against_others(void **state)
{
	struct process *puppet = puppet_start(NULL);

	attach("named", ARGV("--zones", "pthread", "--ring", "100ms"), puppet->pid);
	attach("limited", ARGV("--zones", "heap", "--max-overhead", "20%"), puppet->pid);
	order(puppet, "spin-locks");
	WAIT_UNTIL(percent("named", "cost_percent") > 50);
	WAIT_UNTIL((order(puppet, "malloc 2000 7001"), order(puppet, "free"),
		    streq(zone_state("limited", "heap"), cut_state())));
	const char *reason = json_text_at(listed("limited"), "zone_reasons.heap");
	const char *own = strstr(reason, "it cost about ");

	check(strstr(reason, "for other captures") || !own || strtod(own + strlen("it cost about "), NULL) >= 20,
	      "this does not add up: %s", reason);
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
	process_expect(record, "pthread (");
	process_wait_ok(record);
	assert_string_equal(json_text_at(tracectl_json("info", "limited"), "zones.pthread"), cut_state());
}

static void cost_to_other_processes_is_shown(void **state)
{
	attach("capture", ARGV("--zones", "syscall"), puppet_start(NULL)->pid);
	order(puppet_start(NULL), "spin-syscalls");
	WAIT_UNTIL(strstr(tracectl_ok("status")->out, "costs other processes"));
}

static uint64_t zlib_entries(enum event_type type)
{
	static unsigned snapshots;
	const char *path = fmt("snapshot-%u", snapshots++);
	uint64_t count = 0;

	pass_time(200);
	tracectl_ok("snapshot", "capture", "-o", path);
	ENTRY_FOREACH(entry, capture_open(path))
		count += entry->type == type && strstr(entry_text(entry, 0), "/libz.so");
	return count;
}

/* Whatever the kernel, and so whichever hook would see them. */
static void libraries_are_seen_in_a_flood_of_mappings(void **state)
{
	struct process *flood = workload_start(ARGV(WORKLOAD("mapping_flood")));

	attach("capture", ARGV("--zones", "profile", "--max-overhead", "2%", "--ring", "600s"), flood->pid);
	pass_time(1500);
	WAIT_UNTIL(percent("capture", "cost_percent") <= 2.0 * time_scale());
	workload_go(flood);
	WAIT_UNTIL(zlib_entries(EV_IMAGE_LOAD) == 1);
	workload_go(flood);
	WAIT_UNTIL(zlib_entries(EV_IMAGE_UNLOAD) == 1);
}

LIVE_MAIN(LIVE_TEST(libraries_are_seen_in_a_flood_of_mappings),
	  LIVE_TEST(busy_process_cuts_only_the_zone_that_it_floods),
	  LIVE_TEST(zone_is_sampled_when_the_load_comes_and_whole_when_it_goes),
	  LIVE_TEST(uprobes_come_back_when_the_load_goes), LIVE_TEST(fault_zone_stays_sampled_while_the_load_lasts),
	  LIVE_TEST(bursts_resume_when_a_process_without_its_first_thread_has_ended),
	  LIVE_TEST(lifting_the_limit_records_everything_again),
	  LIVE_TEST(named_zones_have_no_limit_but_count_against_others),
	  LIVE_TEST(launched_command_has_no_limit_unless_given), LIVE_TEST(cost_to_other_processes_is_shown))

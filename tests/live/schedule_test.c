/* Schedules: their runs and outcomes, their files, and what they keep. */
#include <fnmatch.h>
#include <sys/syscall.h>
#include <time.h>

#include "tests/harness/schedules.h"

#define add_schedule(name, ...) tracectl_ok("schedule", "add", name, "--comm", puppet_name(), __VA_ARGS__)

static const char *local_time_in(unsigned seconds)
{
	time_t then = time(NULL) + seconds;
	char text[32];

	strftime(text, sizeof(text), "%a %H:%M:%S", localtime(&then));
	return fmt("%s", text);
}

static void interval_finds_its_target_anew(void **state)
{
	daemon_start();
	assert_contains(
		add_schedule("often", "--every", "1s", "--jitter", "10ms", "--for", "10ms", "--zones", "sched")->err,
		"skipped for now");
	assert_contains(await_outcome("often", 0, "skipped"), "no process is named");
	for (size_t i = 0; i < 2; i++) {
		struct process *puppet = named_puppet_start();

		WAIT_UNTIL(count_with_arg(await_member("often", MAX(json_array_size(series_of("often")), 1) - 1),
					  SYNC_PROCESS, pid, puppet->pid));
		process_wait_ok(puppet);
	}
	assert_int_equal(fnmatch("often-2???????[-]??????", json_text_at(series_of("often"), "0.name"), 0), 0);
	tracectl_ok("schedule", "remove", "often");
	assert_string_equal(tracectl_ok("schedule", "list", "--json")->out, "[]\n");
	assert_lossless(await_member("often", 1));
}

static void each_outcome_is_kept_across_restarts(void **state)
{
	struct process *daemon = daemon_start();

	named_puppet_start();
	add_schedule("short", "--at", local_time_in(7200), "--for", "10ms", "--zones", "sched");
	add_schedule("long", "--every", "1d", "--for", "1h", "--zones", "sched");
	const char *next = json_text_at(schedule("long"), "next");

	run_now("short");
	run_now("long");
	assert_refused(tracectl("schedule", "run", "long"), 1, "still running");
	tracectl_ok("stop", "long");
	await_outcome("short", 0, "done");
	run_now("long");
	process_end(daemon, SIGKILL);

	daemon_start();
	await_outcome("short", 0, "done");
	assert_contains(await_outcome("long", 0, "degraded"), "stopped by uid 0");
	assert_contains(await_outcome("long", 1, "skipped"), "still running");
	assert_contains(await_outcome("long", 2, "failed"), "killed");
	assert_string_equal(json_text_at(schedule("long"), "next"), next);
	assert_contains(tracectl_ok("schedule", "list", "long")->out, "degraded");
	assert_refused(tracectl("schedule", "add", "long", "--comm", puppet_name(), "--every", "1d", "--for", "1s"), 1,
		       "remove it first");
	assert_refused(tracectl("schedule", "run", "lnog"), 1, "no schedule named");
}

static void keep_removes_its_own_oldest_and_nothing_else(void **state)
{
	const char *names[3];

	daemon_start();
	start_capture(pid_of(named_puppet_start()), "--zones", "process", "--for", "1ms", "--name",
		      "few-20200101-000000");
	add_schedule("few", "--every", "1d", "--for", "1ms", "--zones", "process", "--keep", "2");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		names[i] = run_now("few");
		await_outcome("few", i, "done");
		shell_ok("touch state/captures/%s/.meta.next", names[i]); /* as a worker that is killed may leave it */
	}
	assert_string_equal(shell_ok("ls state/captures")->out,
			    fmt("few-20200101-000000\n%s\n%s\n", names[1], names[2]));
	assert_null(listed(names[0]));
}

static void max_disk_holds_while_a_run_grows(void **state)
{
	daemon_start();
	struct process *puppet = named_puppet_start();
	const char *name;

	add_schedule("big", "--every", "1d", "--for", "1h", "--zones", "syscall", "--max-overhead", "none",
		     "--max-disk", "200K");
	for (size_t i = 0; i < 2; i++) {
		name = run_now("big");
		order(puppet, "noise 50000");
		assert_contains(await_outcome("big", i, "degraded"), "size limit");
		assert_in_range(truth(shell_ok("echo bytes=$(cat state/captures/*/* | wc -c)"), "bytes"), 100 * KIB,
				200 * KIB);
	}
	assert_string_equal(shell_ok("ls state/captures")->out, fmt("%s\n", name));
}

static void on_finish_gets_the_path_and_its_failure_is_kept(void **state)
{
	daemon_start();
	named_puppet_start();
	file_write("my ship", "test -e \"$2/meta\" && echo \"$1 $2\" >shipped; exit 7\n");
	add_schedule("out", "--every", "1d", "--for", "1ms", "--zones", "process", "--on-finish", "sh 'my ship' -v");
	run_now("out");
	WAIT_UNTIL(strstr(tracectl_ok("schedule", "list")->out, "degraded; on_finish exited with status 7"));
	assert_string_equal(file_text("shipped"), fmt("-v %s\n", await_member("out", 0)));
}

static void failed_reload_keeps_the_running_configuration(void **state)
{
	const char *good = "\xef\xbb\xbf"
			   "Comm = \"absent\"\r\nAT = 02:00\r\n  for = 30 s\r\nMax_Disk = 2 GB\r\n";

	configure("captures.d/night.conf", good);
	struct process *daemon = daemon_start();

	assert_int_equal(json_int_at(schedule("night"), "max_disk_bytes"), 2000000000);
	assert_refused(tracectl("schedule", "remove", "night"), 1, "night.conf");

	configure("captures.d/day.conf", good);
	configure("captures.d/night.conf", "comm = absent\nat = 02:00\nfor = 30\n");
	kill(daemon->pid, SIGHUP);
	process_expect(daemon, "night.conf:3: for:");
	assert_int_equal(json_array_size(tracectl_json("schedule", "list")), 2);
	assert_int_equal(json_int_at(schedule("night"), "max_disk_bytes"), 2000000000);
	assert_contains(json_text_at(schedule("night"), "fault"), "night.conf:3: for:");
	assert_contains(json_text_at(schedule("night"), "next"), "T02:00:");
	assert_refused(run(ARGV(TRACERD, "--check", "--config-dir", "config")), 1, "night.conf:3");

	configure("tracerd.conf", "max-captures = many\n");
	unlink("config/captures.d/day.conf");
	kill(daemon->pid, SIGHUP);
	process_expect(daemon, "the reload failed");
	schedule("day");
	configure("tracerd.conf", "");
	configure("captures.d/day.conf", good);

	unlink("config/captures.d/night.conf");
	daemon_reload(daemon);
	assert_int_equal(json_array_size(tracectl_json("schedule", "list")), 1);
	schedule("day");

	shell_ok("cd config/captures.d && echo on_finish = true >>day.conf && chmod 666 day.conf");
	assert_refused(run(ARGV(TRACERD, "--check", "--config-dir", "config")), 1, "others than root");
}

static void step_clock(time_t seconds)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	now.tv_sec += seconds;
	check(clock_settime(CLOCK_REALTIME, &now) == 0, "clock_settime: %m");
}

static void time_of_day_follows_a_clock_that_is_set(void **state)
{
	require_guest();
	daemon_start();
	add_schedule("night", "--at", local_time_in(3600), "--for", "1s");
	step_clock(3600);
	assert_contains(await_outcome("night", 0, "skipped"), "no process is named");
	step_clock(-1800);
	step_clock(1800 + 8 * 86400);
	assert_contains(await_outcome("night", 1, "skipped"), "clock jumped");
	step_clock(-3600 - 8 * 86400);
	assert_int_equal(json_array_size(json_at(schedule("night"), "runs")), 2);
}

/* The file was written by release 0.1.0, and never changes. */
static void stored_schedule_opens_unchanged(void **state)
{
	shell_ok("mkdir -p state/schedules && cp '%s' state/schedules/nightly",
		 source_path("tests/data/release/nightly.schedule"));
	daemon_start();
	json_t *nightly = schedule("nightly"), *settings = json_at(nightly, "settings");
	const char *text = "";

	for (size_t i = 0; i < json_array_size(settings); i++)
		text = fmt("%s%s=%s;", text, json_text_at(settings, fmt("%zu.key", i)),
			   json_text_at(settings, fmt("%zu.value", i)));
	assert_string_equal(text,
			    "comm=stored-target;at=Mon-Fri "
			    "02:00;jitter=1min;for=100ms;zones=sched,lockwait;keep=7d;max-disk=2GB;max-overhead=5%;");
	assert_int_equal(json_int_at(nightly, "max_disk_bytes"), 2000000000);
	assert_contains(json_text_at(nightly, "next"), "T02:00:");
	assert_string_equal(await_outcome("nightly", 0, "skipped"), "no process is named stored-target");
	await_outcome("nightly", 1, "done");
	assert_contains(json_text_at(nightly, "runs.1.capture"), "nightly-2026");
}

/* Returns false if the machine was so slow that the time had passed. */
static bool add_nightly_in(unsigned seconds)
{
	time_t limit = time(NULL) + seconds;

	add_schedule("nightly", "--at", local_time_in(seconds), "--for", "1s", "--max-overhead", "5%", "--keep", "7d",
		     "--max-disk", "2GB");
	return time(NULL) < limit;
}

/* docs/production.md, with short times. */
static void nightly_capture_beside_a_flight_recorder(void **state)
{
	daemon_start();
	struct process *service = named_puppet_start();

	order(service, "spin-locks");
	for (unsigned seconds = 1; !add_nightly_in(seconds); seconds *= 2)
		tracectl_ok("schedule", "remove", "nightly");
	add_schedule("stalls", "--zones", "sched,lockwait", "--ring", "10s", "--dump-on", "lock-wait>50ms", "--keep",
		     "7d", "--max-disk", "2GB");
	bool samples = kernel_has("uprobe_multi");
	const char *why = await_outcome("nightly", 0, samples ? "done" : "degraded");

	if (!samples)
		assert_contains(why, "pthread shed");
	const struct trace_summary *summary =
		summary_of(json_text_at(listed(json_text_at(schedule("nightly"), "runs.0.capture")), "path"));

	assert_int_equal(summary->zones[ZONE_PTHREAD], samples ? ZONE_SAMPLED : ZONE_SHED);
	assert_true(summary->complete);

	WAIT_UNTIL(is_in_state("stalls", "recording"));
	assert_int_equal(json_array_size(series_of("stalls")), 0);
	order(service, "rest");
	order(service, "contend");
	assert_contains(tracectl_ok("report", "locks", await_member("stalls", 0))->out, "first_lock");
	assert_true(is_in_state("stalls", "recording"));
}

LIVE_MAIN(LIVE_TEST(interval_finds_its_target_anew), LIVE_TEST(each_outcome_is_kept_across_restarts),
	  LIVE_TEST(keep_removes_its_own_oldest_and_nothing_else), LIVE_TEST(max_disk_holds_while_a_run_grows),
	  LIVE_TEST(on_finish_gets_the_path_and_its_failure_is_kept),
	  LIVE_TEST(failed_reload_keeps_the_running_configuration), LIVE_TEST(time_of_day_follows_a_clock_that_is_set),
	  LIVE_TEST(stored_schedule_opens_unchanged), LIVE_TEST(nightly_capture_beside_a_flight_recorder))

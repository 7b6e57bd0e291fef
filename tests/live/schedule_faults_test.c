/* Schedules whose files are bad, damaged or ambiguous: the others run, nothing is deleted, and the list says why. */
#include "tests/harness/schedules.h"

#define QUICK "every = 1d\nfor = 1ms\nzones = process\n"

static void configure_quick(const char *name, const char *more)
{
	configure(fmt("captures.d/%s.conf", name), fmt("comm = %s\n" QUICK "%s", puppet_name(), more));
}

static void assert_fault(const char *name, bool broken, const char *part)
{
	json_t *listed_schedule = schedule(name);

	assert_int_equal(json_is_true(json_at(listed_schedule, "broken")), broken);
	assert_contains(json_text_at(listed_schedule, "fault"), part);
	assert_contains(tracectl_ok("schedule", "list")->out, part);
}

static void assert_runs(const char *name)
{
	assert_lossless(fmt("state/captures/%s", run_to_end(name)));
}

static void bad_files_stop_no_other_schedule(void **state)
{
	named_puppet_start();
	configure_quick("good", "");
	configure_quick("typo", "kepe = 7d\n");
	configure_quick("curly", "on_finish = touch \u201cran\u201d\n");
	configure_quick("bad name", "");
	configure_quick("open", "on_finish = true\n");
	configure_quick("twice", "");
	shell_ok("cd config/captures.d && chmod 666 open.conf && cp twice.conf twice.CONF && mkdir folder.conf && "
		 "mkfifo pipe.conf && ln -s nowhere dangling.conf && iconv -t UTF-16 good.conf >wide.conf");
	struct process *daemon = daemon_start();

	assert_runs("good");
	assert_true(json_is_null(json_at(schedule("good"), "fault")));
	assert_fault("typo", true, "typo.conf:5: kepe: there is no such setting");
	assert_fault("curly", true, "curly.conf:5: on_finish: it has a curly quote");
	assert_fault("bad name", true, "rename it");
	assert_fault("open", true, "others than root");
	assert_fault("twice", true, "name one schedule");
	assert_fault("folder", true, "folder.conf is not a regular file");
	assert_fault("pipe", true, "pipe.conf is not a regular file");
	assert_fault("dangling", true, "dangling.conf: No such file");
	assert_fault("wide", true, "UTF-16");
	assert_refused(tracectl("schedule", "run", "typo"), 1, "typo.conf:5");

	struct process *checked = run(ARGV(TRACERD, "--check", "--config-dir", "config"));

	assert_int_equal(checked->status, 1);
	assert_int_equal(count_lines(checked->err), 9);
	assert_contains(checked->out, "\ngood\n");

	shell_ok("rm -r config/captures.d/*");
	configure_quick("typo", "keep = 7d\n");
	daemon_reload(daemon);
	assert_int_equal(json_array_size(tracectl_json("schedule", "list")), 1);
	assert_true(json_is_null(json_at(schedule("typo"), "fault")));
	assert_runs("typo");
}

static void file_that_turns_bad_keeps_its_settings_and_history(void **state)
{
	named_puppet_start();
	configure_quick("night", "");
	struct process *daemon = daemon_start();

	run_to_end("night");
	tracectl_ok("schedule", "add", "added", "--comm", puppet_name(), "--every", "1d", "--for", "1ms");
	process_end(daemon, SIGTERM);
	configure_quick("night", "keep = a while\n");
	configure_quick("added", "");
	daemon_start();
	assert_fault("night", false, "last good settings");
	assert_fault("added", false, "added.conf is ignored");
	await_outcome("night", 0, "done");
	assert_runs("night");
}

static void damaged_stored_schedule_is_listed_and_can_be_replaced(void **state)
{
	static const char *const names[] = {"good", "changed", "cut", "empty"};
	struct process *daemon = daemon_start();

	named_puppet_start();
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		tracectl_ok("schedule", "add", names[i], "--comm", puppet_name(), "--every", "1d", "--for", "1ms",
			    "--zones", "process", "--keep", "70d");
	configure_quick("filed", "");
	daemon_reload(daemon);
	process_end(daemon, SIGTERM);
	shell_ok("cd state/schedules && sed -i s/70d/70s/ changed && truncate -s -9 cut filed && : >empty");
	daemon_start();
	assert_runs("good");
	assert_runs("filed");
	for (size_t i = 1; i < ARRAY_SIZE(names); i++)
		assert_fault(names[i], true, "is damaged");
	tracectl_ok("schedule", "remove", "cut");
	tracectl_ok("schedule", "add", "cut", "--comm", puppet_name(), "--every", "1d", "--for", "1ms", "--zones",
		    "process");
	assert_runs("cut");
}

/* As release 0.1.0 wrote such files: with no checksum. */
static void store_message(const char *type, const char *path, const char *text)
{
	file_write("message.txt", text);
	shell_ok("mkdir -p \"$(dirname '%s')\" && protoc -I '%s' --encode=control.%s control.proto <message.txt >'%s'",
		 path, source_path("proto"), type, path);
}

static void store_old_capture(const char *name)
{
	shell_ok("mkdir -p state/captures && cp -r '%s' state/captures/%s-old", source_path("tests/data/sample"), name);
	store_message("Capture", fmt("state/records/%s-old", name),
		      fmt("name: '%s-old' state: STATE_COMPLETE in_store: true series: 'schedule %s' started_ns: 1",
			  name, name));
}

static void store_schedule(const char *name, const char *every, const char *keep)
{
	store_message("Schedule", fmt("state/schedules/%s", name),
		      fmt("name: '%s' settings {key: 'comm' value: '%s'} settings {key: 'every' value: '%s'} "
			  "settings {key: 'for' value: '1ms'} settings {key: 'zones' value: 'process'} "
			  "settings {key: 'keep' value: '%s'}",
			  name, puppet_name(), every, keep));
	store_old_capture(name);
}

static void ambiguous_schedule_runs_and_deletes_nothing_by_age(void **state)
{
	static const char *const names[] = {"monthly", "rare", "filed"};

	require_program("protoc");
	named_puppet_start();
	store_schedule("monthly", "30d", "1M");
	store_schedule("rare", "600M", "7d");
	store_schedule("plain", "30d", "1h");
	configure_quick("filed", "keep = 1M\n");
	store_old_capture("filed");
	configure("tracerd.conf", "min-free = 1Mb\n");
	process_expect(daemon_start(), "tracerd.conf:1: min-free: \"1Mb\" could be bits or bytes");

	assert_runs("plain");
	assert_null(listed("plain-old"));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		assert_runs(names[i]);
		assert_non_null(listed(fmt("%s-old", names[i])));
		assert_fault(names[i], false, "could be minutes or months");
		assert_fault(names[i], false, "removes no capture by age");
	}
	assert_fault("filed", false, "filed.conf:5: keep:");
	assert_string_equal(json_text_at(schedule("monthly"), "settings.4.value"), "1M");
	assert_refused(
		tracectl("schedule", "add", "new", "--comm", "x", "--every", "30d", "--for", "1s", "--keep", "1M"), 2,
		"30d");
	assert_contains(
		tracectl_ok("schedule", "add", "new", "--comm", "x", "--every", "30d", "--for", "1s", "--keep", "6m")
			->err,
		"removed after 6min");
	assert_int_equal(count_lines(run(ARGV(TRACERD, "--check", "--config-dir", "config"))->err), 2);
}

static void check_prints_values_as_they_are_understood(void **state)
{
	configure("tracerd.conf", "Min_Free = 1 g\n");
	configure("captures.d/n.conf",
		  "comm = /usr/bin/redis-server\nat = fri..mon 2:00\nring = 1m30s\nkeep = 2 weeks\n"
		  "keep = 7\nmax-disk = 2 gb\nmax-overhead = 5\njitter = 1m\nzones = Heap sched\n"
		  "dump-on = rss > 1.5g, exit,stall>.25s\n");
	const char *text = run_ok(ARGV(TRACERD, "--check", "--config-dir", "config"))->out;

	assert_contains(text, "  min-free = 1GiB  # 1,073,741,824 bytes\n");
	assert_contains(text, "\nn\n"
			      "  comm = redis-server\n"
			      "  at = Mon,Fri,Sat,Sun 02:00:00  # local time, on a 24-hour clock\n"
			      "  ring = 90s\n"
			      "  keep = 14d  # their age\n"
			      "  keep = 7  # the number of captures\n"
			      "  max-disk = 2GB  # 2,000,000,000 bytes\n"
			      "  max-overhead = 5%\n"
			      "  jitter = 1min\n"
			      "  zones = sched,heap\n"
			      "  dump-on = rss>1536MiB, exit, stall>250ms\n");
	configure("captures.d/n.conf", strstr(text, "  comm"));
	assert_string_equal(run_ok(ARGV(TRACERD, "--check", "--config-dir", "config"))->out, text);
}

static void comm_may_be_a_programs_path(void **state)
{
	struct process *puppet = named_puppet_start();

	require_bpf();
	tracectl_ok("record", "--comm", fmt("/usr/local/bin/%s", puppet_name()), "--zones", "sched", "--for", "1ms",
		    "-o", "capture");
	assert_int_equal(count_with_arg("capture", SYNC_PROCESS, pid, puppet->pid), 1);
}

LIVE_MAIN(LIVE_TEST(bad_files_stop_no_other_schedule), LIVE_TEST(file_that_turns_bad_keeps_its_settings_and_history),
	  LIVE_TEST(damaged_stored_schedule_is_listed_and_can_be_replaced),
	  LIVE_TEST(ambiguous_schedule_runs_and_deletes_nothing_by_age),
	  LIVE_TEST(check_prints_values_as_they_are_understood), LIVE_TEST(comm_may_be_a_programs_path))

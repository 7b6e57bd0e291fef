/* --dump-on 'rss>SIZE', and targets that the OOM killer ends. */
#include "tests/harness/answers.h"
#include "tests/harness/busy_loop.h"
#include "tests/harness/cgroups.h"

#define LIMIT_BYTES (48 * MIB)
#define AT_LIMIT "at its cgroup's memory limit of 50 MB"

static size_t snapshots_for(const char *reason)
{
	json_t *rows = tracectl_json("list");
	size_t count = 0;

	for (size_t i = 0; i < json_array_size(rows); i++) {
		json_t *row = json_array_get(rows, i);

		count += starts_with(json_text_at(row, "name"), "ring-") &&
			 strstr(json_string_value(json_at(row, "end_reason")) ?: "", reason);
	}
	return count;
}

static size_t latest_readings_of(const char *path, unsigned mib)
{
	size_t count = 0;

	ENTRY_FOREACH(entry, capture_open(path))
		if (entry->type == EV_PROCESS_RESOURCES)
			count = entry->as.PROCESS_RESOURCES.anonymous / MIB == mib ? count + 1 : 0;
	return count;
}

/* Returns once the recorder has read that size twice. */
static void settle_at(struct process *puppet, unsigned mib)
{
	order(puppet, "resident %u", mib);
	WAIT_UNTIL((pass_time(250),
		    latest_readings_of(json_text_at(tracectl_json("snapshot", "ring"), "path"), mib) >= 2));
}

static void rss_fires_once_for_each_crossing(void **state)
{
	struct process *puppet = puppet_start(NULL);

	daemon_start();
	start_capture(pid_of(puppet), "--name", "ring", "--zones", "process", "--ring", "1h", "--cooldown", "1ms",
		      "--dump-on", "rss>100MiB");
	settle_at(puppet, 94);
	assert_int_equal(snapshots_for("dump-on"), 0);
	settle_at(puppet, 104);
	WAIT_UNTIL(snapshots_for(fmt("puppet/%d has over 100MiB resident", puppet->pid)) == 1);
	/* So small a dip is no new crossing. */
	settle_at(puppet, 94);
	settle_at(puppet, 104);
	assert_int_equal(snapshots_for("dump-on"), 1);
	settle_at(puppet, 20);
	order(puppet, "resident 104");
	WAIT_UNTIL(snapshots_for("has over 100MiB") == 2);
}

static void rss_of_a_configured_recorder_fires_under_load(void **state)
{
	struct process *puppet = named_puppet_start();

	configure("captures.d/ring.conf", fmt("comm = %s\nring = 2s\ndump-on = rss > 50 MB\n", puppet_name()));
	daemon_start();
	order(puppet, "spin-syscalls");
	await_zone("ring", "syscall", "sampled");
	assert_true(json_is_null(json_at(status_of("ring"), "degraded")));
	order(puppet, "resident 60");
	WAIT_UNTIL(snapshots_for("has over 50MB") == 1);
}

static const struct cgroup *small_cgroup(void)
{
	const struct cgroup *group = cgroup_new("memory");

	cgroup_limit_memory(group, LIMIT_BYTES);
	cgroup_forbid_swap(group);
	return group;
}

static void overfill(struct process *puppet)
{
	process_send(puppet, "resident 200\n");
	assert_int_equal(process_wait(puppet), 128 + SIGKILL);
}

static const char *kill_of(const struct process *puppet)
{
	return fmt("the OOM killer ended puppet/%d " AT_LIMIT, puppet->pid);
}

static void assert_killed(const char *path, const struct process *puppet)
{
	json_t *info = tracectl_json("info", path),
	       *first = json_at(tracectl_json("report", "summary", path), "rows.0");

	assert_int_equal(json_array_size(json_at(info, "oom_kills")), 1);
	assert_int_equal(json_int_at(info, "oom_kills.0.pid"), puppet->pid);
	assert_int_equal(json_int_at(info, "oom_kills.0.limit_bytes"), LIMIT_BYTES);
	assert_contains(json_text_at(info, "end_reason"), kill_of(puppet));
	assert_string_equal(json_text_at(first, "cause"), "oom-kill");
	assert_contains(json_text_at(first, "finding"), kill_of(puppet));
}

static void why_names_the_oom_killer(void **state)
{
	struct process *puppet = puppet_start(cgroup_wrapper(small_cgroup()));
	struct process *why = spawn(ARGV(TRACECTL, "why", pid_of(puppet), "--for", "1h", "-o", "capture"));

	WAIT_UNTIL(access("capture/slice-000001.pb.zst", F_OK) == 0);
	overfill(puppet);
	process_wait_ok(why);
	assert_contains(why->out, fmt("1. Out of memory: %s", kill_of(puppet)));
	assert_killed("capture", puppet);
}

static void record_names_the_oom_killer_and_keeps_the_status(void **state)
{
	const char *const *command = argv_join(cgroup_wrapper(small_cgroup()), ARGV(WORKLOAD("fresh_pages"), "50000"));
	struct process *record;

	require_bpf();
	record = run(argv_join(ARGV(TRACECTL, "record", "-o", "capture", "--zones", "process", "--"), command));
	assert_int_equal(record->status, 128 + SIGKILL);
	assert_contains(record->err, "Out of memory: the OOM killer ended fresh_pages/");
	assert_contains(json_text_at(tracectl_json("info", "capture"), "end_reason"), AT_LIMIT);
}

/* The other target lives on, and the recorder is in its cooldown. */
static void kill_shows_in_status_and_saves_any_flight_recorder(void **state)
{
	struct process *puppet = puppet_start(cgroup_wrapper(small_cgroup())), *other = puppet_start(NULL);

	daemon_start();
	start_capture("-p", fmt("%d,%d", puppet->pid, other->pid), "--name", "ring", "--zones", "process", "--ring",
		      "1h", "--dump-on", "signal=USR1");
	start_capture(pid_of(puppet), "--name", "plain", "--zones", "process", "--ring", "1h");
	order(other, "catch %d", SIGUSR1);
	await_member("ring", 0);
	assert_true(json_is_null(json_at(status_of("ring"), "oom_kill")));
	overfill(puppet);
	assert_killed(await_member("plain", 0), puppet);
	WAIT_UNTIL(snapshots_for(kill_of(puppet)) == 1);
	WAIT_UNTIL(strstr(tracectl_ok("status")->out, kill_of(puppet)));
	assert_string_equal(json_text_at(status_of("ring"), "oom_kill"), kill_of(puppet));
}

static void assert_no_oom_kill(const char *path)
{
	assert_int_equal(count_with_arg(path, PROGRAM_EXIT, signal, SIGKILL), 1);
	assert_int_equal(json_array_size(json_at(tracectl_json("info", path), "oom_kills")), 0);
	assert_lacks(tracectl_ok("info", path)->out, "OOM");
	assert_lacks(tracectl_ok("report", "summary", path)->out, "OOM");
}

static void other_kills_are_not_the_oom_killers(void **state)
{
	const struct cgroup *group = small_cgroup();
	struct process *puppet = puppet_start(cgroup_wrapper(group)), *neighbour = puppet_start(cgroup_wrapper(group));

	attach("by-hand", ARGV("--zones", "counters"), puppet->pid);
	overfill(neighbour);
	order(puppet, "resident 44");
	process_end(puppet, SIGKILL);
	detach("by-hand");
	assert_no_oom_kill("by-hand");

	/* The kernel kills what is left in a PID namespace with the same call that the OOM killer uses. */
	record_launched("by-kernel", ARGV("--zones", "process"),
			ARGV("unshare", "--pid", "--fork", "sh", "-c", "sleep 1000 &"));
	assert_no_oom_kill("by-kernel");
}

LIVE_MAIN(LIVE_TEST(rss_fires_once_for_each_crossing), LIVE_TEST(rss_of_a_configured_recorder_fires_under_load),
	  LIVE_TEST(why_names_the_oom_killer), LIVE_TEST(record_names_the_oom_killer_and_keeps_the_status),
	  LIVE_TEST(kill_shows_in_status_and_saves_any_flight_recorder), LIVE_TEST(other_kills_are_not_the_oom_killers))

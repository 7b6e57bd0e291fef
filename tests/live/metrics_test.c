/* The metrics file and the example alerts, judged by promtool. */
#include "tests/harness/help.h"
#include "tests/harness/schedules.h"

#define METRICS "exporter/tracerd.prom"
#define RULES source_path("systemd/tracerd.rules.yml")
#define SHOP "{schedule=\"night\",service=\"shop\""

static struct process *daemon_with_metrics(void)
{
	require_bpf();
	require_program("promtool");
	shell_ok("install -d -m 755 -o 65534 -g 65534 exporter");
	configure("tracerd.conf", fmt("metrics-file = %s\n", scratch_path(METRICS)));
	return daemon_start();
}

/* Returns the file, once it has that line and promtool has accepted it. */
static const char *await_line(const char *line)
{
	const char *text;

	WAIT_UNTIL(access(METRICS, F_OK) == 0 && strstr(text = file_text(METRICS), fmt("\n%s\n", line)));
	shell_ok("promtool check metrics <" METRICS);
	return text;
}

static void assert_all_described(const char *metrics, const char *path)
{
	const char **names = matches(file_text(path), "(tracerd_[a-z_]+)");

	assert_non_null(names[0]);
	for (; *names; names++)
		assert_contains(metrics, fmt("# HELP %s ", *names));
}

static void metrics_follow_runs_findings_and_the_backlog(void **state)
{
	struct process *puppet = named_puppet_start();
	struct silent_store store = silent_store_open();

	configure("captures.d/night.conf",
		  fmt("comm = %s\nevery = 1d\nfor = 300ms\nzones = sched,lockwait\nservice = shop\n"
		      "store = %s\n",
		      puppet_name(), store.url));
	struct process *daemon = daemon_with_metrics();

	await_line("tracerd_schedule_runs_total" SHOP ",outcome=\"done\"} 0");
	order(puppet, "deadlock");
	run_to_end("night");
	const char *text = await_line("tracerd_findings" SHOP ",cause=\"deadlock\"} 1");

	assert_contains(text, "tracerd_schedule_runs_total" SHOP ",outcome=\"done\"} 1\n");
	assert_contains(text, "tracerd_schedule_last_outcome" SHOP ",outcome=\"done\"} 1\n");
	assert_contains(text, "tracerd_push_backlog_captures" SHOP "} 1\n");
	assert_contains(text, "tracerd_schedule_lost_events_total" SHOP "} 0\n");
	assert_contains(text, "tracerd_schedule_cost_ratio" SHOP "} ");
	assert_contains(text, fmt("tracerd_schedule_disk_bytes" SHOP "} %jd\n",
				  (intmax_t)json_int_at(schedule("night"), "disk_bytes")));
	assert_string_equal(shell_ok("ls -A exporter; stat -c %%a " METRICS)->out, "tracerd.prom\n644\n");
	assert_all_described(text, RULES);
	assert_all_described(text, source_path("docs/metrics.md"));
	for (const char **name = matches(text, "# HELP ([a-z_]+)"); *name; name++)
		assert_contains(file_text(source_path("docs/metrics.md")), fmt("`%s`", *name));

	process_end(daemon, SIGTERM);
	unlink(METRICS);
	process_end(puppet, SIGKILL);
	configure("captures.d/night.conf",
		  fmt("comm = %s\nevery = 1d\nfor = 1ms\nzones = process\nservice = shop\n", puppet_name()));
	daemon_start();
	await_line("tracerd_findings" SHOP ",cause=\"deadlock\"} 1");
	named_puppet_start();
	run_to_end("night");
	await_line("tracerd_schedule_runs_total" SHOP ",outcome=\"done\"} 2");
	WAIT_UNTIL(!strstr(file_text(METRICS), "deadlock"));
	assert_contains(file_text(METRICS), "tracerd_findings_timestamp_seconds" SHOP "} ");
}

static void faults_and_odd_names_keep_the_file_valid(void **state)
{
	named_puppet_start();
	configure("captures.d/a\"b\\\n\xff.conf", "nonsense\n");
	configure("captures.d/ring.conf",
		  fmt("comm = %s\nring = 1h\nzones = sched\ndump-on = deadlock\nservice = 'caf\u00e9 \"x\"} 1'\n",
		      puppet_name()));
	daemon_with_metrics();
	WAIT_UNTIL(is_in_state("ring", "recording"));
	tracectl_ok("set", "ring", "--level", "off");
	WAIT_UNTIL(json_is_string(json_at(tracectl_json("status"), "0.degraded")));
	tracectl_ok("snapshot", "ring");
	const char *text =
		await_line("tracerd_schedule_snapshots_total{schedule=\"ring\",service=\"caf\u00e9 \\\"x\\\"} 1\"} 1");

	assert_contains(text, "tracerd_recorder_degraded{recorder=\"ring\"} 1\n");
	assert_non_null(matches(text, "(tracerd_schedule_broken\\{schedule=\"a[^}]*\\} 1)")[0]);
}

static void continuous_recorder_is_judged_by_whether_it_runs(void **state)
{
	configure("captures.d/night.conf", fmt("comm = %s\nring = 1h\nzones = sched\nservice = shop\n", puppet_name()));
	struct process *daemon = daemon_with_metrics();

	assert_contains(await_line("tracerd_schedule_last_outcome" SHOP ",outcome=\"skipped\"} 1"),
			"tracerd_schedule_recorder_up" SHOP "} 0\n");
	process_end(daemon, SIGTERM);
	named_puppet_start();
	daemon = daemon_start();
	WAIT_UNTIL(is_in_state("night", "recording"));
	daemon_reload(daemon); /* which writes the metrics at once */
	assert_lacks(await_line("tracerd_schedule_recorder_up" SHOP "} 1"), "tracerd_schedule_last_outcome{");
}

/* A recent deadlock fires, and one in a capture that is two days old does not. */
static void promtool_accepts_and_evaluates_the_alerts(void **state)
{
	require_program("promtool");
	run_ok(ARGV("promtool", "check", "rules", RULES));
	file_write("test.yml",
		   fmt("rule_files: ['%s']\n"
		       "tests:\n"
		       "- interval: 1m\n"
		       "  input_series:\n"
		       "  - {series: 'tracerd_findings{service=\"new\",cause=\"deadlock\"}', values: 1+0x9}\n"
		       "  - {series: 'tracerd_findings{service=\"old\",cause=\"deadlock\"}', values: 1+0x9}\n"
		       "  - {series: 'tracerd_findings_timestamp_seconds{service=\"new\"}', values: 0+0x9}\n"
		       "  - {series: 'tracerd_findings_timestamp_seconds{service=\"old\"}', values: -172800+0x9}\n"
		       "  - {series: 'tracerd_push_backlog_oldest_timestamp_seconds{service=\"new\"}', values: 0+0x9}\n"
		       "  - {series: 'tracerd_push_backlog_oldest_timestamp_seconds{service=\"old\"}', values: "
		       "-7200+0x9}\n"
		       "  promql_expr_test:\n"
		       "  - expr: count by (alertname, service) (ALERTS)\n"
		       "    eval_time: 5m\n"
		       "    exp_samples:\n"
		       "    - {labels: '{alertname=\"ServiceStuckOrKilled\",service=\"new\"}', value: 1}\n"
		       "    - {labels: '{alertname=\"TracerdPushBacklog\",service=\"old\"}', value: 1}\n",
		       RULES));
	run_ok(ARGV("promtool", "test", "rules", "test.yml"));
}

LIVE_MAIN(LIVE_TEST(metrics_follow_runs_findings_and_the_backlog), LIVE_TEST(faults_and_odd_names_keep_the_file_valid),
	  LIVE_TEST(continuous_recorder_is_judged_by_whether_it_runs),
	  LIVE_TEST(promtool_accepts_and_evaluates_the_alerts))

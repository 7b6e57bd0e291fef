/* The Debian package and its units, under systemd as PID 1. It changes the machine, so it runs only in a guest.
 * The first test to run installs the package, and the last one purges it. */
#include "tests/harness/schedules.h"

#define AS_MEMBER "setpriv --reuid member --regid member --init-groups "
#define AS_STRANGER "setpriv --reuid 65534 --regid 65534 --clear-groups "
#define installed_json(arguments) parse_json(shell_ok("tracectl %s --json", arguments)->out)

static void require_service(void)
{
	require_guest();
	if (access("/run/systemd/system", F_OK) < 0)
		live_skip("it needs the guest that boots with systemd");
	unsetenv("TRACERD_SOCKET");
	if (access("/usr/sbin/tracerd", F_OK) < 0)
		shell_ok("dpkg -i '%s' && (id member || useradd -U -G tracerd member)",
			 build_path("tracerd_" TRACERD_VERSION "_amd64.deb"));
	shell_ok("chmod 777 .");
}

/* A service that allocates and makes syscalls now and then, in new processes too. */
static void start_unit(const char *name)
{
	shell_ok("systemd-run --quiet --unit %s -p DynamicUser=yes sh -c 'while sleep 0.2; do :; done'", name);
}

static void package_starts_the_service(void **state)
{
	require_service();
	assert_string_equal(shell_ok("systemctl is-enabled tracerd; systemctl is-active tracerd tracerd.socket")->out,
			    "enabled\nactive\nactive\n");
	assert_string_equal(shell_ok("stat -c '%%a %%G' /run/tracerd/control.sock /var/lib/tracerd/captures")->out,
			    "660 tracerd\n750 tracerd\n");
	assert_contains(shell_ok(AS_MEMBER "tracectl doctor")->out, "answers on /run/tracerd/control.sock");
}

static void stop_finishes_captures_and_the_socket_starts_it_again(void **state)
{
	require_service();
	pid_t target = spawn(ARGV("sleep", "1000"))->pid;

	shell_ok("tracectl start %d --zones sched -o capture && systemctl stop tracerd.service", target);
	assert_lossless("capture");
	assert_string_equal(shell("systemctl is-active tracerd.service")->out, "inactive\n");
	shell_ok("tracectl status && systemctl is-active tracerd.service");
}

static void unit_is_recorded_with_processes_that_join_later(void **state)
{
	require_service();
	start_unit("ticker");
	shell_ok("tracectl start --unit ticker --zones sched,syscall,heap,profile --name ticker");
	const char *path = json_text_at(installed_json("status"), "0.path");

	WAIT_UNTIL(summary_of(path)->counts[EV_PROCESS_EXEC] >= 2);
	shell_ok("tracectl stop ticker && systemctl stop ticker");

	const struct trace_summary *summary = assert_lossless(path);
	assert_int_equal(summary->zones[ZONE_HEAP], ZONE_ON);
	assert_int_equal(summary->zones[ZONE_PROFILE], ZONE_ON);
	assert_true(summary->counts[EV_SYSCALL_ENTRY] > 0);
	shell_ok(AS_MEMBER "tracectl info ticker");
	assert_int_not_equal(shell(AS_STRANGER "tracectl info '%s'", path)->status, 0);
}

static void why_names_the_cause_in_a_unit(void **state)
{
	require_service();
	shell_ok("systemd-run --quiet --service-type=exec --unit ledgers -p StandardOutput=file:'%s' '%s' cycle",
		 scratch_path("threads"), WORKLOAD("planted_deadlock"));
	WAIT_UNTIL(count_lines(file_text("threads")) >= 3);

	struct process *why = shell(AS_MEMBER "tracectl why ledgers.service");

	shell_ok("systemctl stop ledgers");
	check(why->status == 3, "why ended with %d:\n%s%s", why->status, why->out, why->err);
	assert_contains(why->out, "ledger_a");
	assert_contains(why->out, "transfer");
	assert_contains(why->err, "The capture is in ");
}

static void reload_takes_up_a_schedule_from_a_file(void **state)
{
	require_service();
	start_unit("nightly");
	file_write("/usr/local/bin/ship",
		   "#!/bin/sh\necho \"$1\" >/var/tmp/ship.new && mv /var/tmp/ship.new /var/tmp/shipped\n");
	shell_ok(
		"chmod 755 /usr/local/bin/ship && cd /etc/tracerd/captures.d && "
		"sed 's/^unit.*/unit = nightly/; s/^for.*/for = 1s/; s|^#on_finish.*|on_finish = /usr/local/bin/ship|' "
		"nightly.conf.example >nightly.conf && systemctl reload tracerd");
	WAIT_UNTIL(json_find(installed_json("schedule list"), "0.name"));
	shell_ok("tracectl schedule run nightly");
	WAIT_UNTIL(access("/var/tmp/shipped", F_OK) == 0);

	const char *path = strtok(file_text("/var/tmp/shipped"), "\n");
	assert_contains(path, "/var/lib/tracerd/captures/nightly-");
	assert_true(assert_lossless(path)->counts[EV_SYNC_PROCESS] > 0);
	shell_ok("rm /etc/tracerd/captures.d/nightly.conf && systemctl reload tracerd && systemctl stop nightly");
}

static void unit_lets_a_schedule_push_and_write_metrics(void **state)
{
	require_service();
	struct silent_store store = silent_store_open();

	start_unit("pushed");
	shell_ok("install -d -o 65534 -g 65534 /var/lib/exporter && cd /etc/tracerd && "
		 "echo 'metrics-file = /var/lib/exporter/tracerd.prom' >>tracerd.conf && "
		 "(umask 077 && echo open-sesame >store.password) && systemctl reload tracerd");
	shell_ok("tracectl schedule add pushed --unit pushed --every 1d --for 100ms --zones sched --store %s "
		 "--store-password-file /etc/tracerd/store.password && tracectl schedule run pushed",
		 store.url);
	assert_contains(silent_store_await_login(store), "open-sesame");
	assert_string_equal(
		shell_ok("ps -o user:20=,group:20= -p $(pgrep -d, -f 'fleet [p]ush') | sort -u | xargs")->out,
		"tracerd-push tracerd-push\n");
	WAIT_UNTIL(shell("grep -q '^tracerd_findings_timestamp' /var/lib/exporter/tracerd.prom")->status == 0);
	assert_refused(
		shell(AS_MEMBER "tracectl schedule add own --unit pushed --every 1d --for 1s --store %s", store.url), 1,
		"only root");
	shell_ok("tracectl schedule remove pushed && systemctl stop pushed");
}

static void only_the_group_is_let_in(void **state)
{
	require_service();
	assert_refused(shell(AS_STRANGER "tracectl status"), 1, "group");
	assert_refused(shell(AS_STRANGER "tracectl record -o capture -- true"), 125, "group");
	shell_ok(AS_MEMBER "tracectl record -o capture -p %d --zones sched --for 100ms",
		 spawn(ARGV("sleep", "1000"))->pid);
	assert_string_equal(shell_ok("stat -c '%%U %%a' capture/meta")->out, "member 600\n");
	assert_contains(shell_ok(AS_MEMBER "tracectl doctor")->out, "You can record through the daemon");
}

static void members_setuid_programs_keep_their_privileges(void **state)
{
	require_service();
	shell_ok("install -m 4755 /usr/bin/id id");

	struct process *record = shell_ok(AS_MEMBER "tracectl record -o command --zones heap -- ./id -u");
	assert_string_equal(record->out, "0\n");
	assert_contains(record->err, "gains privileges");

	record = shell_ok(AS_MEMBER "tracectl record -o child --zones heap -- sh -c './id -u; exec ./id -u'");
	assert_string_equal(record->out, "0\n0\n");
	assert_contains(record->err, "children are probed late");
	assert_true(summary_of("child")->counts[EV_BEFORE_MALLOC] > 0);
}

static void service_records_the_whole_system(void **state)
{
	require_service();
	shell_ok("tracectl start -a --zones heap -o capture --name all && '%s' leaf 7002 && tracectl stop all",
		 WORKLOAD("family"));
	assert_true(count_with_arg("capture", BEFORE_MALLOC, size, 7002) > 0);
}

static void purge_stops_the_service_and_keeps_the_captures(void **state)
{
	require_service();
	shell_ok("dpkg --purge tracerd");
	assert_string_equal(shell("systemctl is-active tracerd tracerd.socket")->out, "inactive\ninactive\n");
	assert_int_equal(access("/etc/tracerd/tracerd.conf", F_OK), -1);
	assert_int_equal(access("/var/lib/tracerd/captures", F_OK), 0);
}

LIVE_MAIN(LIVE_TEST(package_starts_the_service), LIVE_TEST(stop_finishes_captures_and_the_socket_starts_it_again),
	  LIVE_TEST(unit_is_recorded_with_processes_that_join_later), LIVE_TEST(why_names_the_cause_in_a_unit),
	  LIVE_TEST(reload_takes_up_a_schedule_from_a_file), LIVE_TEST(unit_lets_a_schedule_push_and_write_metrics),
	  LIVE_TEST(only_the_group_is_let_in), LIVE_TEST(members_setuid_programs_keep_their_privileges),
	  LIVE_TEST(service_records_the_whole_system), LIVE_TEST(purge_stops_the_service_and_keeps_the_captures))

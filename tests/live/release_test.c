/* Today's daemon with release 0.1.0's state directory and its tracectl. See also tests/formats/release_test.c. */
#include <sys/syscall.h>

#include "proto/events.h"
#include "tests/harness/puppet.h"
#include "tests/harness/release.h"

#define old_ok(...) run_ok(ARGV(release_tracectl(), __VA_ARGS__))

static json_t *values_of(const struct process *process)
{
	return parse_json_values(process->out);
}

static void assert_same_at(json_t *old, json_t *new, const char *row, const char *const *keys)
{
	for (; *keys; keys++) {
		const char *path = fmt("%s.%s", row, *keys);

		check(json_equal(json_at(old, path), json_at(new, path)), "%s differs from the release's", path);
	}
}

/* The records hold absolute paths, so the files go back to where they were written, in a private mount namespace. */
static void start_on_the_kept_state(void)
{
	require_bpf();
	if (starts_with(TRACERD, "/srv/"))
		live_skip("it hides /srv, and the checkout is there");
	mount_privately("none", "/srv", "tmpfs", NULL);
	run_ok(ARGV("cp", "-r", kept_path("."), "/srv/kept"));
	daemon_start_with(ARGV("--state-dir", "/srv/kept/state"));
}

static void its_captures_are_listed_and_open_by_name(void **state)
{
	start_on_the_kept_state();
	json_t *old = kept_json("list.json"), *new = values_of(tracectl_ok("list", "--json"));
	size_t count = json_array_size(json_at(old, "0"));

	assert_keys_kept(old, new, "list");
	assert_int_equal(json_array_size(json_at(new, "0")), count);
	for (size_t i = 0; i < count; i++) {
		const char *row = fmt("0.%zu", i);
		json_t *info = tracectl_json("info", json_text_at(old, fmt("%s.name", row)));

		assert_same_at(old, new, row,
			       ARGV("name", "state", "path", "target", "pids", "started_by", "elapsed_ns", "events",
				    "lost", "zones", "end_reason", "series", "in_store"));
		assert_true(json_is_true(json_at(info, "complete")));
		assert_int_equal(json_int_at(info, "events"), json_number_value(json_at(old, fmt("%s.events", row))));
	}
}

static void its_schedule_opens_whole(void **state)
{
	start_on_the_kept_state();
	json_t *old = kept_json("schedules.json");
	json_t *new = values_of(run_ok(ARGV("env", "TZ=UTC", TRACECTL, "schedule", "list", "--json")));
	json_t *runs = json_at(new, "0.0.runs");

	/* The daemon adds the runs that it has missed since. */
	while (json_array_size(runs) > 1)
		json_array_remove(runs, 1);
	assert_keys_kept(old, new, "schedule list");
	assert_same_at(old, new, "0.0", ARGV("name", "settings", "disk_bytes", "runs"));
}

/* The release passes over events of the types that came after it. */
static uint64_t events_known_to_release(const char *capture)
{
	const char *listed = old_ok("events", "--json")->out;
	const struct trace_summary *summary = summary_of(capture);
	uint64_t count = 0;

	for (const struct event *event = event_next(NULL); event; event = event_next(event))
		count += strstr(listed, fmt("\"%s\"", event->name)) ? summary->counts[event->type] : 0;
	return count;
}

/* Takes a program through every verb that asks the daemon. Returns what each printed, by verb. */
static json_t *drive(const char *program, const char *name)
{
	struct process *puppet = puppet_start(NULL), *scheduled = named_puppet_start();
	const char *ring = fmt("%s-ring", name), *snapshot = fmt("%s-snapshot", name), *weekly = fmt("%s-weekly", name);
	json_t *printed = parse_json("{}");

#define ASK(verb, ...) json_object_set(printed, verb, values_of(run_ok(ARGV(program, __VA_ARGS__, "--json"))))
	ASK("start", "start", "--name", name, "-o", name, "--zones", "syscall", pid_of(puppet));
	ASK("start --ring", "start", "--name", ring, "--zones", "syscall", "--ring", "600s", pid_of(puppet));
	order(puppet, "malloc 3 7001");
	ASK("set", "set", name, "--zones", "syscall,heap");
	run_ok(ARGV(program, "mark", name, "--baseline", "warmed up"));
	order(puppet, "malloc 5 7001");
	order(puppet, "getppid 20");
	ASK("status", "status");
	ASK("snapshot", "snapshot", ring, "-o", snapshot);
	ASK("stop", "stop", name);
	ASK("stop --all", "stop", "--all");
	ASK("schedule add", "schedule", "add", weekly, "--comm", puppet_name(), "--every", "7d", "--for", "100ms",
	    "--zones", "sched");
	ASK("schedule run", "schedule", "run", weekly);
	await_member(weekly, 0);
	ASK("schedule list", "schedule", "list");
	ASK("list", "list");
	ASK("record", "record", "-o", fmt("%s-attached", name), "--for", "100ms", "-p", pid_of(scheduled));
#undef ASK
	run_ok(ARGV(program, "schedule", "remove", weekly));
	assert_int_equal(json_array_size(tracectl_json("schedule", "list")), 0);

	assert_lossless(name);
	assert_int_equal(count_mallocs(name, 7001), 5);
	assert_int_equal(count_with_arg(name, MARK, baseline, true), 1);
	assert_int_equal(count_syscalls(name, SYS_getppid), 20);
	assert_int_equal(count_syscalls(snapshot, SYS_getppid), 20);
	process_wait_ok(puppet);
	process_wait_ok(scheduled);
	return printed;
}

static void its_tracectl_drives_the_daemon_and_no_key_is_lost(void **state)
{
	daemon_start();
	json_t *old = drive(release_tracectl(), "old");
	json_t *new = drive(TRACECTL, "new");

	/* That is the release's word for a zone that came after it, and no key of its own. */
	json_object_del(json_at(old, "record.0.zones"), "unknown");
	assert_true(assert_keys_kept(old, new, "the verbs that ask the daemon") > 100);
	assert_int_equal(json_int_at(parse_json(old_ok("info", "new", "--json")->out), "events"),
			 events_known_to_release("new"));
}

static void assert_reads_a_recorded_command(const char *program, const char *capture)
{
	struct process *workload = run_ok(ARGV(program, "record", "-o", capture, "--", WORKLOAD("exhibit")));
	json_t *info = parse_json(old_ok("info", capture, "--json")->out);
	json_t *heap = parse_json(old_ok("report", "heap", capture, "--json")->out);

	assert_true(json_is_true(json_at(info, "complete")));
	assert_lossless(capture);
	assert_int_equal(json_int_at(info, "events"), events_known_to_release(capture));
	assert_int_equal(json_int_at(heap, "rows.0.live_bytes"), truth(workload, "leaked"));
	assert_contains(old_ok("report", "locks", capture)->out, "till_lock");
}

static void its_tracectl_records_a_command_and_reads_new_captures(void **state)
{
	require_bpf();
	/* Without a daemon, tracectl starts the tracerd that is beside it. */
	run_ok(ARGV("cp", release_tracectl(), TRACERD, "."));
	assert_reads_a_recorded_command("./tracectl", "alone");
	assert_reads_a_recorded_command(TRACECTL, "new");
	daemon_start();
	assert_reads_a_recorded_command(release_tracectl(), "with-daemon");
	assert_int_equal(run(ARGV(release_tracectl(), "record", "-o", "status", "--", "sh", "-c", "exit 7"))->status,
			 7);
}

static void a_look_at_a_deadlock_prints_every_key(void **state)
{
	struct process *puppet = puppet_start(NULL);

	daemon_start();
	order(puppet, "deadlock");
	WAIT_UNTIL(tracectl("report", "deadlock", "-p", pid_of(puppet))->status == 3);
	assert_true(assert_prints_the_releases_keys(ARGV("report", "deadlock", "-p", pid_of(puppet))));
}

/* The kept output is of a run without these capabilities. */
static void doctor_prints_every_key(void **state)
{
	require_bpf();
	struct process *doctor =
		run(ARGV("setpriv", "--bounding-set=-bpf,-sys_admin,-perfmon", TRACECTL, "doctor", "--json"));

	assert_true(assert_keys_kept(kept_json("doctor.json"), values_of(doctor), "doctor"));
	assert_true(json_is_true(json_at(parse_json(run_ok(ARGV(TRACERD, "--doctor", "--json"))->out), "can_record")));
}

LIVE_MAIN(LIVE_TEST(its_captures_are_listed_and_open_by_name), LIVE_TEST(its_schedule_opens_whole),
	  LIVE_TEST(its_tracectl_drives_the_daemon_and_no_key_is_lost),
	  LIVE_TEST(its_tracectl_records_a_command_and_reads_new_captures),
	  LIVE_TEST(a_look_at_a_deadlock_prints_every_key), LIVE_TEST(doctor_prints_every_key))

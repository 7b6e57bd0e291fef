/* tracectl why, and the descendants that -p takes. */
#include "lib/base/map.h"
#include "tests/harness/puppet.h"

/* The processes that the capture found there, by pid. */
static struct map *processes_of(const char *capture)
{
	struct map *pids = at_test_end(free, xcalloc(1, sizeof(*pids)));

	*pids = MAP_OF(bool);
	at_test_end((void (*)(void *))map_free, pids);
	ENTRY_FOREACH(entry, capture_open(capture))
		if (entry->type == EV_SYNC_PROCESS && !entry->as.SYNC_PROCESS.peer_of)
			map_put(pids, entry->as.SYNC_PROCESS.pid, NULL);
	return pids;
}

/* A shell that waits for `count` children, of which one has a child of its own. */
static struct process *family_start(unsigned count)
{
	const char *script = "for i in $(seq 2 $0); do sleep 600 & done; (sleep 600 & echo ready; wait) & wait";

	return workload_start(ARGV("sh", "-c", script, fmt("%u", count)));
}

static void it_answers_with_and_without_a_daemon(void **state)
{
	require_bpf();
	struct process *puppet = puppet_start(NULL);
	struct process *alone = tracectl_ok("why", pid_of(puppet), "--for", "300ms", "-o", "alone");

	assert_string_equal(alone->out, tracectl_ok("report", "summary", scratch_path("alone"))->out);
	assert_string_equal(alone->err, fmt("The capture is in %s\n", scratch_path("alone")));
	daemon_start();

	json_t *answer = tracectl_json("why", "-p", pid_of(puppet), "--for", "300ms");
	const char *path = json_text_at(answer, "capture.path");

	assert_true(json_equal(answer, tracectl_json("report", "summary", path)));
	assert_contains(path, scratch_path(""));
}

static void a_deadlock_gives_status_3(void **state)
{
	require_bpf();
	struct process *puppet = puppet_start(NULL);

	order(puppet, "deadlock");
	WAIT_UNTIL(tracectl("report", "deadlock", "-p", pid_of(puppet))->status == 3);
	assert_int_equal(tracectl("why", pid_of(puppet), "--for", "300ms")->status, 3);
}

static void an_interrupt_gives_the_answer_so_far(void **state)
{
	require_program("script");
	daemon_start();
	struct process *puppet = puppet_start(NULL);
	const char *command = fmt("exec '%s' why %d --for 10m -o capture", TRACECTL, puppet->pid);
	struct process *terminal = spawn(ARGV("env", "TERM=xterm", "script", "-qefc", command, "/dev/null"));

	process_expect(terminal, "of 600 s; Ctrl-C answers now");
	process_send(terminal, "\003");
	process_expect(terminal, "The capture is in");
	assert_int_equal(process_wait(terminal), 0);
	assert_true(summary_of("capture")->complete);
}

static void a_name_is_that_of_processes(void **state)
{
	require_bpf();
	struct process *one = named_puppet_start(), *other = named_puppet_start();

	puppet_start(NULL);
	tracectl_ok("why", puppet_name(), "--for", "100ms", "-o", "capture");

	struct map *pids = processes_of("capture");

	assert_int_equal(pids->count, 2);
	assert_true(map_get(pids, one->pid) && map_get(pids, other->pid));
	assert_refused(tracectl("why", fmt("%.*s", (int)strlen(puppet_name()) - 1, puppet_name())), 1, "did you mean");
}

static void mistakes_are_named(void **state)
{
	assert_refused(tracectl("why"), 2, "give a PID, or the name");
	assert_refused(tracectl("why", "qzqzqzqzqzqz"), 1, "no process or running unit is named 'qzqzqzqzqzqz'");
	assert_refused(tracectl("why", "qzqzqzqzqzqz.service"), 1, "");
	assert_refused(tracectl("why", "./server"), 1, "tracectl record -- COMMAND");
	assert_refused(tracectl("why", "qzqzqzqzqzqz", "4194303"), 2, "cannot go with another target");
	assert_refused(tracectl("why", "2147483647"), 1, "no such process");
	assert_refused(tracectl("why", "2147483647", "--ring", "5s"), 2, "tracectl start");
	assert_string_equal(shell_ok("ls -d *.trace 2>/dev/null; true")->out, "");
}

static void descendants_come_unless_children_are_refused(void **state)
{
	struct process *family = family_start(3);

	puppet_start(NULL);
	attach("all", ARGV("--zones", "sched"), family->pid);
	attach("alone", ARGV("--zones", "sched", "--children", "none"), family->pid);
	detach("all");
	detach("alone");
	assert_int_equal(processes_of("all")->count, 5);
	assert_contains(summary_of("all")->info.target, "and 4 descendants");
	assert_int_equal(processes_of("alone")->count, 1);
}

static void the_limit_of_descendants_is_told(void **state)
{
	struct process *family = family_start(260);

	attach("capture", ARGV("--zones", "counters"), family->pid);
	detach("capture");
	assert_int_equal(processes_of("capture")->count, 1 + 256);
	assert_contains(warnings_of(summary_of("capture")), "261 descendants, and -p takes 256: the other 5 are not");
}

static void a_crowd_is_not_probed_all_at_once(void **state)
{
	if (!kernel_has("uprobe_multi"))
		live_skip("this kernel has no bursts of uprobes");
	daemon_start();

	json_t *few = start_capture(pid_of(family_start(3))), *many = start_capture(pid_of(family_start(40)));

	assert_string_equal(json_text_at(few, "zones.heap"), "on");
	assert_string_equal(json_text_at(many, "zones.heap"), "sampled");
	assert_contains(json_text_at(many, "zone_reasons.heap"), "more than 8 processes");
	const char *status = tracectl_ok("status")->out;

	assert_contains(status, "\nheap is sampled: its probes would take too long");
	assert_null(strstr(status, "heap (about"));
	pass_time(2500); /* past the first pause, after which a zone that fits is made whole */
	assert_string_equal(json_text_at(listed(json_text_at(many, "name")), "zones.heap"), "sampled");
}

static void the_tracer_and_its_client_are_no_descendants(void **state)
{
	require_bpf();
	const char *script = "\"$0\" --socket control.sock --state-dir state --config-dir config 2>/dev/null &"
			     "until \"$1\" status 2>/dev/null; do sleep 0.05; done;"
			     "\"$1\" why $$ --for 200ms -o capture; status=$?; kill $!; exit $status";

	run_ok(ARGV("sh", "-c", script, TRACERD, TRACECTL));
	assert_int_equal(processes_of("capture")->count, 1);
}

LIVE_MAIN(LIVE_TEST(it_answers_with_and_without_a_daemon), LIVE_TEST(a_deadlock_gives_status_3),
	  LIVE_TEST(an_interrupt_gives_the_answer_so_far), LIVE_TEST(a_name_is_that_of_processes),
	  LIVE_TEST(mistakes_are_named), LIVE_TEST(descendants_come_unless_children_are_refused),
	  LIVE_TEST(a_crowd_is_not_probed_all_at_once), LIVE_TEST(the_limit_of_descendants_is_told),
	  LIVE_TEST(the_tracer_and_its_client_are_no_descendants))

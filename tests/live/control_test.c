/* start, stop, status, list and mark, through a running daemon. */
#include <linux/bpf.h>
#include <sys/syscall.h>

#include "tests/harness/puppet.h"

static void capture_holds_all_between_start_and_stop(void **state)
{
	struct process *daemon = daemon_start(), *puppet = puppet_start(NULL);

	order(puppet, "getppid 5");
	assert_contains(tracectl_ok("start", pid_of(puppet), "--zones", "syscall,heap")->out,
			"recording puppet-1 (pid");
	order(puppet, "getppid 100");
	order(puppet, "malloc 10 7001");
	tracectl_ok("mark", "puppet-1", "100% %s \"done\"");
	assert_contains(tracectl_ok("status")->out, fmt("puppet-1  puppet/%d  recording", puppet->pid));
	assert_contains(tracectl_ok("stop", pid_of(puppet))->out, "0 lost");

	const char *path = scratch_path("state/captures/puppet-1");
	const struct trace_summary *summary = assert_lossless(path);

	order(puppet, "getppid 5");
	assert_int_equal(count_syscalls(path, SYS_getppid), 100);
	assert_int_equal(count_mallocs(path, 7001), 10);
	assert_int_equal(summary->counts[EV_MARK], 1);
	ENTRY_FOREACH(entry, capture_open(path))
		if (entry->type == EV_MARK)
			assert_string_equal(entry_text(entry, 0), "100% %s \"done\"");
	assert_string_equal(tracectl_ok("status", "--json")->out, "[]\n");
	assert_string_equal(json_text_at(await_end("puppet-1", "complete"), "path"), path);
	assert_int_equal(json_int_at(listed("puppet-1"), "events"), summary->events);
	assert_int_equal(json_int_at(tracectl_json("info", "puppet-1"), "events"), summary->events);
	assert_int_equal(json_int_at(tracectl_json("info", "last"), "events"), summary->events);
	process_expect(daemon, fmt("start puppet-1 of puppet %d, by uid 0 (pid ", puppet->pid));
	process_expect(daemon, "stop puppet-1, by uid 0 (pid ");
}

static void captures_run_side_by_side(void **state)
{
	struct process *one = puppet_start(NULL), *other = puppet_start(NULL);

	attach("a", ARGV("--zones", "heap"), one->pid);
	attach("b", ARGV("--zones", "heap,syscall"), one->pid);
	start_capture("-o", "both", "--zones", "heap", "-p", fmt("%d,%d", one->pid, other->pid));
	assert_int_equal(json_array_size(tracectl_json("status")), 3);
	order(one, "malloc 10 7001");
	order(other, "malloc 20 7002");
	assert_refused(tracectl("stop", pid_of(one)), 1, "a, b, puppet-1");
	detach("a");
	order(one, "malloc 5 7001");
	assert_int_equal(json_array_size(tracectl_json("stop", "--all")), 2);

	assert_int_equal(assert_lossless("a")->counts[EV_SYSCALL_ENTRY], 0);
	assert_int_equal(count_mallocs("a", 7001), 10);
	assert_int_equal(count_mallocs("b", 7001), 15);
	assert_int_equal(count_mallocs("b", 7002), 0);
	assert_int_equal(count_mallocs("both", 7001), 15);
	assert_int_equal(count_mallocs("both", 7002), 20);
}

static void capture_ends_by_time_size_or_exit(void **state)
{
	struct process *puppet = puppet_start(NULL);

	attach("time", ARGV("--zones", "sched", "--for", "100ms"), puppet->pid);
	attach("size", ARGV("--zones", "syscall", "--max-size", "20K"), puppet->pid);
	attach("exit", ARGV("--zones", "process"), puppet->pid);
	order(puppet, "noise 10000");
	assert_contains(json_text_at(await_end("time", "complete"), "end_reason"), "--for");
	assert_contains(json_text_at(await_end("size", "complete"), "end_reason"), "size limit");
	assert_true(assert_lossless("time")->to_ns >= 100 * NS_PER_MS);
	assert_true(summary_of("size")->complete);
	assert_true(is_in_state("exit", "recording"));

	process_wait_ok(puppet);
	await_end("exit", "complete");
	assert_int_equal(assert_lossless("exit")->counts[EV_PROGRAM_EXIT], 1);
	tracectl_ok("stop", "exit");
	assert_refused(tracectl("mark", "exit", "late"), 1, "has ended");
}

static void refusals_leave_nothing_behind(void **state)
{
	configure("tracerd.conf", "max-captures = 2\n");
	struct process *daemon = daemon_start(), *puppet = puppet_start(NULL);
	const char *pid = pid_of(puppet);

	assert_refused(tracectl("start", pid_of(daemon)), 1, "tracerd itself");
	assert_refused(tracectl("start", "--unit", puppet_name()), 1, puppet_name());
	assert_refused(tracectl("start", "--cgroup", puppet_name()), 1, "cgroup");
	assert_refused(tracectl("start", pid, "--name", "42"), 2, "PID");
	assert_refused(tracectl("start", pid, "--ring", "1s", "--keep", "2", "-o", "ring"), 1, "store");
	assert_refused(tracectl("stop", pid), 1, "no capture of pid");
	assert_refused(tracectl("stop", "nothing"), 1, "tracectl status");
	assert_refused(run(ARGV(TRACERD, "--state-dir", "other")), 1, "another tracerd is listening");
	assert_refused(run(ARGV(TRACERD, "--state-dir", "state", "--socket", "other.sock")), 1, "another tracerd uses");

	start_capture(pid, "--zones", "process", "--name", "one");
	assert_refused(tracectl("start", pid, "--name", "one"), 1, "is running");
	assert_refused(tracectl("snapshot", "one"), 1, "without --ring");
	assert_refused(tracectl("mark", "one", fmt("%2000s", "long")), 1, "shorten");
	start_capture(pid, "--zones", "process", "--name", "two");
	assert_refused(tracectl("start", pid), 1, "max-captures");
	tracectl_ok("stop", "--all");
	assert_refused(tracectl("start", pid, "--name", "one"), 1, "the store has");
	assert_string_equal(shell_ok("ls -A . state/captures")->out,
			    ".:\nconfig\ncontrol.sock\nstate\n\nstate/captures:\none\ntwo\n");
}

static unsigned long heap_kib(pid_t pid)
{
	return strtoul(strstr(file_text(fmt("/proc/%d/status", pid)), "RssAnon:") + strlen("RssAnon:"), NULL, 10);
}

static const char *descriptors(pid_t pid)
{
	return shell_ok("readlink /proc/%d/fd/* | sed 's/\\[[0-9]*\\]//' | sort", pid)->out;
}

static bool bpf_object_exists(int command, uint32_t id)
{
	union bpf_attr attr;
	_close_ int fd = -1;

	memset(&attr, 0, sizeof(attr));
	attr.start_id = id;
	fd = syscall(SYS_bpf, command, &attr, sizeof(attr));
	return fd >= 0 || errno != ENOENT;
}

static void check_gone(const char *kinds_and_ids)
{
	static const struct {
		const char *kind;
		int command;
	} kinds[] = {{"map_id", BPF_MAP_GET_FD_BY_ID},
		     {"prog_id", BPF_PROG_GET_FD_BY_ID},
		     {"link_id", BPF_LINK_GET_FD_BY_ID}};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		assert_contains(kinds_and_ids, kinds[i].kind);
		for (const char *at = kinds_and_ids; (at = strstr(at, kinds[i].kind)); at++)
			WAIT_UNTIL(!bpf_object_exists(kinds[i].command, strtoul(strchr(at, ':') + 1, NULL, 10)));
	}
}

/* Returns the BPF objects that the worker had. */
static const char *cycle(struct process *puppet, const char *zones)
{
	json_t *capture = start_capture(pid_of(puppet), "--zones", zones, "--name", "cycle");
	const char *objects =
		shell_ok("grep -hsE '^(map|prog|link)_id' /proc/%jd/fdinfo/*; :", json_int_at(capture, "worker_pid"))
			->out;

	order(puppet, "malloc 1 7001");
	tracectl_ok("stop", "cycle");
	assert_lossless(json_text_at(capture, "path"));
	run_ok(ARGV("rm", "-r", json_text_at(capture, "path")));
	return objects;
}

static void check_cycles(unsigned count)
{
	struct process *daemon = daemon_start(), *puppet = puppet_start(NULL);
	const char *before, *objects = cycle(puppet, "default");
	unsigned long before_kib = 0;

	WAIT_UNTIL(children_of(daemon->pid, NULL, 0) == 0 && !strstr(descriptors(daemon->pid), "pidfd"));
	before = descriptors(daemon->pid);
	assert_lacks(before, "bpf");
	for (unsigned i = 1; i < count; i++) {
		const char *latest = cycle(puppet, i % 10 ? "process" : "default");

		check_gone(objects);
		objects = latest;
		/* The allocator's caches take about 36 KiB to fill, and then stay as they are. */
		if (i == count / 3)
			before_kib = heap_kib(daemon->pid);
	}
	check_gone(objects);
	WAIT_UNTIL(children_of(daemon->pid, NULL, 0) == 0 && streq(descriptors(daemon->pid), before));
	assert_in_range(heap_kib(daemon->pid), 1, before_kib + 32);
}

static void thirty_cycles_leak_nothing(void **state)
{
	check_cycles(30);
}

static void five_hundred_cycles_leak_nothing(void **state)
{
	require_full();
	check_cycles(500 / time_scale());
}

LIVE_MAIN(LIVE_TEST(capture_holds_all_between_start_and_stop), LIVE_TEST(captures_run_side_by_side),
	  LIVE_TEST(capture_ends_by_time_size_or_exit), LIVE_TEST(refusals_leave_nothing_behind),
	  LIVE_TEST(thirty_cycles_leak_nothing), LIVE_TEST(five_hundred_cycles_leak_nothing))

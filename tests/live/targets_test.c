/* --comm and --cgroup, which take in processes that join later, and targets in other namespaces. */
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/harness/puppet.h"

static uint64_t mallocs_by(const struct process *process, uint64_t size)
{
	uint64_t count = 0;

	ENTRY_FOREACH(entry, capture_open("capture"))
		count += entry->type == EV_AFTER_MALLOC && entry->as.AFTER_MALLOC.size == size &&
			 entry->pid == (uint32_t)process->pid;
	return count;
}

/* A running process is never held, so its probes come a little after it has joined. */
static void await_probes(struct process *puppet)
{
	WAIT_UNTIL((order(puppet, "malloc 1 7000"), order(puppet, "free"), mallocs_by(puppet, 7000) > 0));
}

/* `inside` ends with NULL. */
static void check_membership(struct process *const *inside, struct process *outside)
{
	size_t count = 0;

	for (; inside[count]; count++)
		await_probes(inside[count]);
	for (size_t i = 0; i <= count; i++) {
		order(inside[i] ?: outside, "malloc 10 7001");
		order(inside[i] ?: outside, "getppid 10");
	}
	tracectl_ok("stop", "--all");
	for (size_t i = 0; i < count; i++)
		assert_int_equal(mallocs_by(inside[i], 7001), 10);
	assert_int_equal(count_syscalls("capture", SYS_getppid), 10 * count);
	assert_lossless("capture");
	ENTRY_FOREACH(entry, capture_open("capture"))
		assert_int_not_equal(entry->pid, outside->pid);
}

static void comm_takes_in_processes_of_that_name(void **state)
{
	daemon_start();
	struct process *early = named_puppet_start(), *renamed = puppet_start(NULL), *outside = puppet_start(NULL);

	assert_int_equal(json_int_at(start_capture("--comm", puppet_name(), "--zones", "syscall,heap", "-o", "capture"),
				     "processes"),
			 1);
	order(renamed, "name %s", puppet_name());
	check_membership((struct process *[]){early, named_puppet_start(), renamed, NULL}, outside);
}

static void comm_waits_for_its_first_process_and_outlives_it(void **state)
{
	daemon_start();
	assert_contains(tracectl_ok("start", "--comm", puppet_name(), "--zones", "syscall", "-o", "capture")->out,
			"no process yet");
	for (int i = 0; i < 2; i++) {
		struct process *puppet = named_puppet_start();

		order(puppet, "getppid 10");
		process_wait_ok(puppet);
		WAIT_UNTIL(summary_of("capture")->counts[EV_PROGRAM_EXIT] == i + 1U);
	}
	assert_int_equal(json_array_size(tracectl_json("stop", "--all")), 1);
	assert_int_equal(count_syscalls("capture", SYS_getppid), 20);
}

static struct process *puppet_in(const char *cgroup)
{
	return puppet_start(ARGV("sh", "-c", "mkdir -p \"$0\" && echo $$ >\"$0/cgroup.procs\" && exec \"$1\"",
				 fmt("/sys/fs/cgroup/%s", cgroup)));
}

static void cgroup_takes_in_processes_that_join(void **state)
{
	require_guest();
	daemon_start();
	struct process *early = puppet_in("traced"), *moved = puppet_start(NULL), *outside = puppet_in("traced-not");

	start_capture("--cgroup", "traced", "--zones", "syscall,heap", "-o", "capture");
	file_write("/sys/fs/cgroup/traced/cgroup.procs", pid_of(moved));
	check_membership((struct process *[]){early, puppet_in("traced/below"), moved, NULL}, outside);
}

static void cgroup_that_is_made_anew_is_followed(void **state)
{
	require_guest();
	daemon_start();
	struct process *before = puppet_in("restarted");

	start_capture("--cgroup", "/sys/fs/cgroup/restarted", "--zones", "syscall,heap", "-o", "capture");
	process_wait_ok(before);
	WAIT_UNTIL(rmdir("/sys/fs/cgroup/restarted") == 0);
	check_membership((struct process *[]){puppet_in("restarted"), NULL}, puppet_start(NULL));
	assert_contains(warnings_of(summary_of("capture")), "was recreated");
}

/* Its C library is at a path that means nothing outside. */
static void process_in_other_namespaces_has_both_ids(void **state)
{
	const char *script = "mount -t tmpfs none inside && cp \"$0\" /lib/x86_64-linux-gnu/libc.so.6 inside && "
			     "LD_LIBRARY_PATH=$PWD/inside exec inside/puppet";
	struct process *wrapper;
	unsigned seen = 0;
	pid_t pid;

	mkdir("inside", 0755);
	wrapper = puppet_start(ARGV("unshare", "--pid", "--mount", "--fork", "sh", "-c", script));
	assert_int_equal(truth(wrapper, "pid"), 1);
	assert_int_equal(children_of(wrapper->pid, &pid, 1), 1);
	attach("capture", ARGV("--zones", "heap,lockwait"), pid);
	order(wrapper, "malloc 10 7001");
	order(wrapper, "contend");
	WAIT_UNTIL(count_with_arg("capture", LOCK_WAIT_BEGIN, object, truth(wrapper, "lock")));
	detach("capture");

	struct reader *reader = capture_open("capture");
	ENTRY_FOREACH(entry, reader) {
		if (entry->type == EV_SYNC_PROCESS) {
			assert_int_equal(entry->as.SYNC_PROCESS.pid, pid);
			assert_int_equal(entry->as.SYNC_PROCESS.ns_pid, 1);
		} else if (entry->type == EV_THREAD_START) {
			assert_int_equal(entry->as.THREAD_START.ns_tid, 4); /* after mount and cp */
		} else if (entry->type == EV_LOCK_WAIT_BEGIN &&
			   entry->as.LOCK_WAIT_BEGIN.object == truth(wrapper, "lock")) {
			assert_int_equal(entry->as.LOCK_WAIT_BEGIN.holder, pid);
		} else if (entry->type == EV_BEFORE_MALLOC && entry->as.BEFORE_MALLOC.size == 7001) {
			assert_int_equal(entry->tid, pid);
		} else {
			continue;
		}
		if (entry->stack)
			assert_contains(entry_stack(reader, entry),
					entry->type == EV_BEFORE_MALLOC ? "main" : "pass_lock");
		seen++;
	}
	assert_int_equal(seen, 13);
}

/* Of a capture by a tracer that lacks these capabilities. */
static const char *warnings_without(const char *dir, const char *capabilities, const char *option, const char *target)
{
	run_ok(ARGV("setpriv", "--bounding-set", capabilities, "./tracectl", "record", "-o", dir, "--zones", "heap",
		    "--for", "1ms", option, target));
	return warnings_of(summary_of(dir));
}

static void what_the_tracer_may_not_look_into_gets_a_warning(void **state)
{
	require_bpf();
	require_program("setpriv");
	shell_ok("cp %1$s %2$s && chown 65534 %2$s && chmod 700 %2$s && chmod a+x .", WORKLOAD("planted_leak"),
		 puppet_name());
	/* Without its capabilities, root may be shut out of the home directory that holds the checkout. */
	run_ok(ARGV("cp", TRACECTL, TRACERD, "."));
	struct process *workload = workload_start(
		ARGV("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", fmt("./%s", puppet_name())));

	assert_contains(warnings_without("process", "-sys_ptrace", "--comm", puppet_name()),
			"whose mappings cannot be read");
	assert_contains(warnings_without("file", "-dac_override,-dac_read_search", "-p", pid_of(workload)),
			fmt("%s (Permission denied), so no call in it", puppet_name()));
}

/* The sleeper gets id 2, which in the /proc that is mounted is another process. */
static void ids_are_our_own_under_an_outer_proc(void **state)
{
	require_bpf();
	file_write("script", "set -e\n"
			     "sleep 600 &\n"
			     "export TRACERD_SOCKET=$PWD/inner.sock\n"
			     "\"$1\" --state-dir state --config-dir none &\n"
			     "until \"$2\" status >/dev/null 2>&1; do sleep 0.1; done\n"
			     "\"$2\" start 2 --zones syscall\n"
			     "\"$2\" status\n"
			     "\"$2\" stop 2\n");
	assert_contains(
		run_ok(ARGV("unshare", "--pid", "--fork", "--kill-child", "sh", "script", TRACERD, TRACECTL))->out,
		"sleep/2 ");
}

LIVE_MAIN(LIVE_TEST(ids_are_our_own_under_an_outer_proc), LIVE_TEST(what_the_tracer_may_not_look_into_gets_a_warning),
	  LIVE_TEST(comm_takes_in_processes_of_that_name), LIVE_TEST(comm_waits_for_its_first_process_and_outlives_it),
	  LIVE_TEST(cgroup_takes_in_processes_that_join), LIVE_TEST(cgroup_that_is_made_anew_is_followed),
	  LIVE_TEST(process_in_other_namespaces_has_both_ids))

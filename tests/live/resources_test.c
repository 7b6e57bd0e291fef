/* Each kind of thing that a thread can block on has its name and its other end, however the wait came to be recorded.
 */
#include "proto/events.h"
#include "tests/harness/resources.h"

#define ZONES "--zones", "sched,lockwait", "--children", "none"
#define ASKED (WAIT_FOR_REPLY)
#define GUESSED (WAIT_FOR_REPLY | WAIT_INFERRED)
#define IN_A_SET (WAIT_POLLED | WAIT_AMONG_OTHERS)
#define QUEUED (RESOURCE_CONNECTED | RESOURCE_BY_LISTENER)

enum keeper_role {
	NO_ROLE,
	ONLY_END = 1 << 0,
	AN_END = 1 << 1,
	HOLDER = 1 << 2,
};

static const struct expectation {
	const char *thread;
	enum resource_kind kind;
	enum wait_action action;
	enum keeper_role keeper;
	uint32_t traits, flags;
} expectations[] = {
	{"pipe-read", RESOURCE_PIPE, ACTION_READ, ONLY_END},
	{"pipe-write", RESOURCE_PIPE, ACTION_WRITE, ONLY_END, RESOURCE_WRITE_END},
	{"poll-pipe", RESOURCE_PIPE, ACTION_READ, ONLY_END, 0, WAIT_POLLED},
	{"fifo", RESOURCE_PIPE, ACTION_READ, ONLY_END},
	{"unix-client", RESOURCE_UNIX, ACTION_READ, ONLY_END, RESOURCE_CONNECTED, GUESSED},
	{"unix-server", RESOURCE_UNIX, ACTION_READ, ONLY_END, RESOURCE_ACCEPTED},
	{"unix-accept", RESOURCE_UNIX, ACTION_ACCEPT, NO_ROLE, RESOURCE_LISTENING},
	{"unix-queued", RESOURCE_UNIX, ACTION_READ, ONLY_END, QUEUED, GUESSED},
	{"epoll-unix", RESOURCE_UNIX, ACTION_READ, ONLY_END, QUEUED, GUESSED | IN_A_SET},
	{"unix-pair", RESOURCE_UNIX, ACTION_READ, ONLY_END},
	{"tcp-client", RESOURCE_TCP, ACTION_READ, ONLY_END, RESOURCE_CONNECTED, ASKED},
	{"tcp6-client", RESOURCE_TCP, ACTION_READ, ONLY_END, RESOURCE_CONNECTED, ASKED},
	{"tcp-timed", RESOURCE_TCP, ACTION_READ, ONLY_END, RESOURCE_CONNECTED, ASKED | WAIT_TIMED},
	{"tcp-silent", RESOURCE_TCP, ACTION_READ, ONLY_END, RESOURCE_CONNECTED},
	{"tcp-full", RESOURCE_TCP, ACTION_WRITE, ONLY_END, RESOURCE_CONNECTED},
	{"tcp-server", RESOURCE_TCP, ACTION_READ, ONLY_END, RESOURCE_ACCEPTED},
	{"tcp-no-backlog", RESOURCE_TCP, ACTION_READ, ONLY_END, RESOURCE_ACCEPTED},
	{"tcp-accept", RESOURCE_TCP, ACTION_ACCEPT, NO_ROLE, RESOURCE_LISTENING},
	{"tcp-queued", RESOURCE_TCP, ACTION_READ, ONLY_END, QUEUED, ASKED},
	{"poll-tcp", RESOURCE_TCP, ACTION_READ, ONLY_END, RESOURCE_CONNECTED, ASKED | IN_A_SET},
	{"select-tcp", RESOURCE_TCP, ACTION_READ, ONLY_END, RESOURCE_CONNECTED, ASKED | IN_A_SET},
	{"epoll-tcp", RESOURCE_TCP, ACTION_READ, ONLY_END, RESOURCE_CONNECTED, ASKED | IN_A_SET},
	{"epoll-idle", RESOURCE_POLL, ACTION_WAIT, NO_ROLE, 0, WAIT_POLLED},
	{"poll-idle", RESOURCE_POLL, ACTION_WAIT, NO_ROLE, 0, WAIT_POLLED},
	{"udp", RESOURCE_SOCKET, ACTION_READ, NO_ROLE, RESOURCE_CONNECTED, GUESSED},
	{"eventfd", RESOURCE_EVENTFD, ACTION_READ, AN_END},
	{"timerfd", RESOURCE_TIMER, ACTION_READ},
	{"terminal", RESOURCE_TERMINAL, ACTION_READ},
	{"mutex", RESOURCE_SHARED_FUTEX, ACTION_LOCK, HOLDER},
	{"semaphore", RESOURCE_SHARED_FUTEX, ACTION_LOCK},
	{"flock", RESOURCE_FILE_LOCK, ACTION_LOCK, ONLY_END | HOLDER, RESOURCE_FLOCK},
	{"fcntl", RESOURCE_FILE_LOCK, ACTION_LOCK, ONLY_END | HOLDER},
	{"ofd", RESOURCE_FILE_LOCK, ACTION_LOCK, ONLY_END | HOLDER},
	{"semop", RESOURCE_SYSV_SEMAPHORE, ACTION_LOCK},
	{"msgrcv", RESOURCE_SYSV_QUEUE, ACTION_WAIT},
	{"wait4", RESOURCE_CHILD, ACTION_WAIT, ONLY_END},
	{"waitid", RESOURCE_CHILD, ACTION_WAIT, ONLY_END},
	{"sleep", RESOURCE_TIMER, ACTION_SLEEP},
	{"select-none", RESOURCE_TIMER, ACTION_SLEEP},
	{"pause", RESOURCE_SIGNAL, ACTION_WAIT},
};

static const struct recorded_wait *open_wait_of(const struct recorded_waits *waits, const char *thread)
{
	VEC_FOREACH(wait, &waits->waits)
		if (wait->is_open && streq(wait->thread_name, thread))
			return wait;
	return NULL;
}

/* "" if all is as expected. */
static const char *fault_of(const struct recorded_wait *wait, const struct expectation *expected,
			    const struct process *workload)
{
	if (!wait)
		return "it waits for nothing";
	const struct recorded_resource *resource = wait->resource;
	uint64_t keeper = truth(workload, "keeper");
	size_t ends = expected->keeper & ONLY_END ? 1 : expected->keeper & AN_END ? 2 : 0;

	if (resource->is.kind != expected->kind || resource->is.traits != expected->traits ||
	    !streq(resource->name, truth_text(workload, expected->thread)))
		return fmt("it waits for the %s \"%s\" with the traits %#lx",
			   arg_value_name(ARG_RESOURCE_KIND, resource->is.kind), resource->name, resource->is.traits);
	if (wait->is.action != expected->action || wait->is.flags != expected->flags)
		return fmt("it waits to %s, with the flags %#lx", arg_value_name(ARG_WAIT_ACTION, wait->is.action),
			   wait->is.flags);
	if (resource->ends.count != ends || (ends > 0 && !has_end(resource, keeper)) ||
	    (ends == 1 && !streq(resource->first_end_name, "keeper")))
		return fmt("its %zu other ends are not the right ones", resource->ends.count);
	if (expected->keeper & HOLDER ? wait->is.holder_pid != keeper || !streq(wait->holder_name, "keeper")
				      : wait->is.holder_pid != 0)
		return fmt("its holder is %s/%lu", wait->holder_name, wait->is.holder_pid);
	return "";
}

static const char *faults_of(const char *capture, const struct process *workload)
{
	const struct recorded_waits *waits = waits_of(capture);
	const char *faults = "";
	uint64_t checked = 0;

	for (const struct expectation *each = expectations; each < expectations + ARRAY_SIZE(expectations); each++) {
		if (streq(each->thread, "tcp6-client") && !truth(workload, "ipv6"))
			continue;
		const char *fault = fault_of(open_wait_of(waits, each->thread), each, workload);

		if (*fault)
			faults = fmt("%s\n%s: %s", faults, each->thread, fault);
		checked++;
	}
	assert_int_equal(checked, truth(workload, "waiters"));
	return faults;
}

static void assert_all_named(const char *capture, const struct process *workload)
{
	const char *faults = faults_of(capture, workload);

	check(!*faults, "%s", faults);
}

static uint64_t sleeping_threads(pid_t pid)
{
	return count_lines(shell("grep -l '^State:.S' $(grep -L chatter /proc/%d/task/*/status)", pid)->out);
}

static void start_waiting(struct process *workload)
{
	workload_go(workload);
	process_expect(workload, "started");
	WAIT_UNTIL(sleeping_threads(workload->pid) == truth(workload, "waiters") + 1);
}

static struct process *start_waiters(void)
{
	require_bpf();
	return workload_start(ARGV(WORKLOAD("waiters")));
}

static void waits_that_begin_in_the_capture_are_named(void **state)
{
	struct process *workload = start_waiters();

	attach("capture", ARGV(ZONES), workload->pid);
	start_waiting(workload);
	pass_time(200 * time_scale());
	detach("capture");
	assert_all_named("capture", workload);
}

static void waits_that_began_before_it_are_named(void **state)
{
	struct process *workload = start_waiters();

	start_waiting(workload);
	tracectl_ok("record", "-o", "capture", ZONES, "-p", fmt("%d", workload->pid), "--for",
		    fmt("%ums", 200 * time_scale()));
	assert_all_named("capture", workload);
}

static void waits_outside_the_sample_are_named(void **state)
{
	require_bpf();
	struct process *workload = workload_start(ARGV(WORKLOAD("waiters"), "busy"));

	attach_and_sample_waits("capture", workload->pid);
	start_waiting(workload);
	pass_time(400 * time_scale());
	detach("capture");
	assert_all_named("capture", workload);
}

static void a_snapshot_has_the_names_of_older_waits(void **state)
{
	struct process *workload = start_waiters();

	start_waiting(workload);
	daemon_start();
	tracectl_ok("start", "--name", "recorder", "--ring", "1s", ZONES, "-p", fmt("%d", workload->pid));
	pass_time(2000 * time_scale());
	tracectl_ok("snapshot", "recorder", "-o", "snapshot");
	assert_true(summary_of("snapshot")->from_ns > 0);
	assert_all_named("snapshot", workload);
}

static const struct recorded_wait *only_lock_wait(const struct recorded_waits *waits)
{
	VEC_FOREACH(wait, &waits->waits)
		if (wait->is_open && wait->resource->is.kind == RESOURCE_FILE_LOCK)
			return wait;
	live_fail("nobody waits for a file lock");
}

/* The kernel goes on naming the flock command, which has long ended. */
static void a_lock_is_held_by_whoever_has_its_file_now(void **state)
{
	require_bpf();
	require_program("flock");
	struct process *holder = spawn(ARGV("sh", "-c", "exec 9>lock; flock 9; echo held; exec cat"));

	process_expect(holder, "held");
	struct process *waiter = spawn(ARGV("flock", "lock", "true"));

	WAIT_UNTIL(sleeping_threads(waiter->pid) == 1 && file_contains(fmt("/proc/%d/comm", holder->pid), "cat"));
	tracectl_ok("record", "-o", "capture", ZONES, "-p", fmt("%d", waiter->pid), "--for", "50ms");
	const struct recorded_wait *wait = only_lock_wait(waits_of("capture"));

	assert_int_equal(wait->resource->ends.count, 1);
	assert_true(has_end(wait->resource, holder->pid));
	assert_true(wait->is.holder_pid == 0 || wait->is.holder_pid == (uint64_t)holder->pid);
}

LIVE_MAIN(LIVE_TEST(waits_that_begin_in_the_capture_are_named), LIVE_TEST(waits_that_began_before_it_are_named),
	  LIVE_TEST(waits_outside_the_sample_are_named), LIVE_TEST(a_snapshot_has_the_names_of_older_waits),
	  LIVE_TEST(a_lock_is_held_by_whoever_has_its_file_now))

/* A runtime's walker is added to the programs when a process turns out to have that runtime. */
#include <sys/syscall.h>

#include "tests/harness/puppet.h"

#define PYTHON "/usr/bin/python3"
#define LATE_WARNING "stacks had no Python frames for up to"

static void write_script(void)
{
	require_program(PYTHON);
	file_write("ask.py", "import os, select\n"
			     "def ask_often():\n"
			     "    for _ in range(20): os.getppid()\n"
			     "    return 20\n"
			     "calls = ask_often()\n"
			     "while not select.select([0], [], [], 0.001)[0]: calls += ask_often()\n"
			     "print('calls=%d' % calls)\n");
}

static bool has_python_frame(void)
{
	if (tracectl("info", "capture")->status != 0)
		return false;
	return shell("'%s' dump capture --type SYSCALL_ENTRY --json | grep -q ask_often", TRACECTL)->status == 0;
}

/* The programs are exchanged while the script makes its calls. */
static void no_event_is_lost_or_doubled(void **state)
{
	write_script();
	struct process *target = spawn(ARGV("sh", "-c", "echo ready; read line; exec " PYTHON " ask.py"));

	process_expect(target, "ready");
	attach("capture", ARGV("--zones", "syscall", "--stacks", "syscall"), target->pid);
	process_send(target, "go\n");
	WAIT_UNTIL(has_python_frame());
	process_wait_ok(target);
	detach("capture");
	const struct trace_summary *summary = summary_of("capture");
	uint64_t calls = truth(target, "calls");

	assert_in_range(count_syscalls("capture", SYS_getppid), calls - MIN(calls, summary->lost), calls);
	assert_contains(warnings_of(summary), LATE_WARNING);
	assert_contains(warnings_of(summary), fmt("after pid %d turned up", target->pid));
}

static void assert_launched_in_time(const char *zones)
{
	write_script();
	require_bpf();
	struct process *record = spawn(ARGV(TRACECTL, "record", "-o", "capture", "--zones", zones, "--stacks",
					    "syscall", "--", "sh", "-c", fmt("%s ask.py; /bin/true", PYTHON)));

	WAIT_UNTIL(has_python_frame());
	process_wait_ok(record);
	assert_lacks(warnings_of(summary_of("capture")), LATE_WARNING);
}

static void a_held_child_waits_for_its_walker(void **state)
{
	assert_launched_in_time("syscall,pthread");
}

static void a_child_that_is_not_held_finds_its_walker_there(void **state)
{
	assert_launched_in_time("syscall");
}

static void a_descendant_has_its_walker_from_the_start(void **state)
{
	require_program(PYTHON);
	file_write("wait.py", "import sys\n"
			      "def wait_for_input(): print('ready', flush=True); sys.stdin.read()\n"
			      "wait_for_input()\n");
	struct process *target = spawn(ARGV("sh", "-c", PYTHON " wait.py; true"));
	bool has_frame = false;
	pid_t child;

	process_expect(target, "ready");
	assert_int_equal(children_of(target->pid, &child, 1), 1);
	WAIT_UNTIL(starts_with(file_text(fmt("/proc/%d/syscall", child)), fmt("%d 0x0 ", SYS_read)));
	attach("capture", ARGV("--zones", "sched"), target->pid);
	detach("capture");
	struct reader *reader = capture_open("capture");

	ENTRY_FOREACH(entry, reader)
		has_frame |= entry->type == EV_SYNC_THREAD && strstr(entry_stack(reader, entry), "wait_for_input");
	assert_true(has_frame);
	assert_lacks(warnings_of(summary_of("capture")), LATE_WARNING);
}

LIVE_MAIN(LIVE_TEST(no_event_is_lost_or_doubled), LIVE_TEST(a_held_child_waits_for_its_walker),
	  LIVE_TEST(a_child_that_is_not_held_finds_its_walker_there),
	  LIVE_TEST(a_descendant_has_its_walker_from_the_start))

/* Syscalls have their right names, ends, paths and times, and a target's text never drives the terminal. */
#include <limits.h>
#include <sys/syscall.h>
#include <time.h>

#include "proto/syscalls.h"
#include "tests/harness/marked.h"

#define ODD(mode) ARGV(WORKLOAD("odd_syscalls"), mode)
#define SYSCALLS ARGV("--zones", "syscall")

/* A line for each syscall: its name, its path if it has one, and its result if it returned. */
static const char *syscall_log(void)
{
	const char *log = "", *path = "";

	ENTRY_FOREACH(entry, capture_open("capture")) {
		bool unreadable = entry->flags & ENTRY_DATA_UNREADABLE, cut = entry->flags & ENTRY_DATA_TRUNCATED;

		if (entry->type != EV_SYSCALL_ENTRY && entry->type != EV_SYSCALL_EXIT)
			continue;
		if (entry->type == EV_SYSCALL_ENTRY || entry->data_count)
			path = unreadable ? "(unreadable)" : fmt("%s%s", entry_text(entry, 0), cut ? "..." : "");
		if (entry->type == EV_SYSCALL_ENTRY)
			log = fmt("%s\n%s", log,
				  syscall_name(entry->as.SYSCALL_ENTRY.number, entry_syscall_abi(entry)) ?: "?");
		else
			log = fmt("%s %s= %lld", log, path, (long long)entry->as.SYSCALL_EXIT.result);
	}
	return fmt("%s\n", log);
}

static void int_0x80_in_a_64_bit_program(void **state)
{
	record_launched("capture", SYSCALLS, ODD("compat"));
	assert_contains(syscall_log(), "\nchdir /not/there= -2\nrmdir /nor/there= -2\n");
	assert_contains(tracectl_ok("dump", "capture")->out, "chdir");
	assert_contains(tracectl_ok("report", "syscalls", "capture", "--top", "0")->out, "chdir");
}

static void program_of_32_bits(void **state)
{
	record_launched("capture", NULL, ARGV(WORKLOAD("odd_syscalls-32"), "compat"));
	const char *log = syscall_log();

	assert_contains(log, "odd_syscalls-32= 0\n");
	assert_contains(log, "\nmmap2 ");
	assert_contains(log, "\nchdir /not/there= -2\nrmdir /nor/there= -2\n");
	assert_contains(log, "\nexit_group\n");
	const struct trace_summary *summary = assert_lossless("capture");

	assert_contains(warnings_of(summary), "32-bit");
	assert_int_equal(summary->incomplete_stacks, summary->stacks);
}

static void restart_exec_and_exit(void **state)
{
	struct process *workload = workload_start(ODD("restart"));

	attach("capture", SYSCALLS, workload->pid);
	workload_go(workload);
	process_expect(workload, "fd=");
	WAIT_UNTIL(starts_with(file_text(fmt("/proc/%d/syscall", workload->pid)), "0 0x"));
	kill(workload->pid, SIGUSR1);
	process_wait_ok(workload);
	detach("capture");
	const char *log = syscall_log();

	assert_contains(log, "\nread = -512\nwrite = 1\nrt_sigreturn = 0\nread = 1\n"
			     "execve /not/there= -2\nexecve /bin/true= 0\n");
	assert_contains(log, "\nexit_group\n");
	assert_contains(tracectl_ok("dump", "capture")->out, "ERESTARTSYS");
}

static char *repeated(char letter, size_t count)
{
	return memset(at_test_end(free, xcalloc(count + 1, 1)), letter, count);
}

static void paths_that_are_odd_long_or_unreadable(void **state)
{
	record_launched("capture", SYSCALLS, ODD("paths"));
	const char *log = syscall_log();

	assert_contains(log, "\nrmdir not \xff\xfe UTF-8= -2\n");
	assert_contains(log, fmt("\nrmdir %s= -%d\n", repeated('x', PATH_MAX - 1), ENAMETOOLONG));
	assert_contains(log, fmt("\nrmdir %s...= -%d\n", repeated('y', PATH_MAX), ENAMETOOLONG));
	assert_contains(log, "\nrmdir (unreadable)= -14\n");
	assert_contains(log, "\nrmdir on a cold page= -2\n");
	assert_contains(log, "\nrmdir at the edge= -2\n");
	parse_json_lines(tracectl_ok("dump", "capture", "--json")->out);
}

static void assert_plain(const struct process *process)
{
	const char *raw = strpbrk(fmt("%s%s", process->out, process->err), "\033\a\r\x9b");

	check(!raw, "%s prints a control character: %.40s", process->command, raw);
	assert_lacks(process->out, "\n2J");
}

static void control_characters_never_reach_the_terminal(void **state)
{
	static const char *const reports[] = {"summary", "locks", "deadlock", "heap", "threads", "syscalls"};
	const char *name = "./a\033[2J\a\r\x9b\n2J";

	run_ok(ARGV("cp", WORKLOAD("odd_syscalls"), name));
	struct process *workload = record_launched("capture", NULL, ARGV(name, "names"));

	assert_plain(workload);
	assert_plain(tracectl_ok("report", "critical-path", "capture", "--tid", truth_text(workload, "pid")));
	wait_for_entry("capture", EV_THREAD_NAME, "\033]0;x\a");
	assert_plain(tracectl_ok("info", "capture"));
	assert_plain(tracectl_ok("dump", "capture"));
	assert_plain(tracectl_ok("dump", "capture", "--json"));
	assert_plain(tracectl_ok("diff", "heap", "capture", "capture"));
	for (size_t i = 0; i < ARRAY_SIZE(reports); i++) {
		assert_plain(tracectl_ok("report", reports[i], "capture"));
		assert_plain(tracectl_ok("report", reports[i], "capture", "--json"));
	}
	daemon_start();
	assert_plain(tracectl_ok("start", fmt("%d", workload_start(ARGV(name, "time"))->pid)));
	assert_plain(tracectl_ok("status"));
	assert_plain(tracectl_ok("stop", "--all"));
	assert_plain(tracectl_ok("list"));
}

/* The tracer's clocks are a day ahead of those that BPF programs read. */
static void tracer_in_a_time_namespace(void **state)
{
	require_bpf();
	struct process *workload =
		run_ok(ARGV("unshare", "--time", "--boottime", "86400", "--monotonic", "3600", "--fork", TRACECTL,
			    "record", "-o", "capture", "--", WORKLOAD("odd_syscalls"), "time"));
	const struct trace_summary *summary = assert_lossless("capture");

	assert_int_equal(count_with_arg("capture", SYSCALL_ENTRY, number, SYS_getpgid), 1);
	assert_int_equal(summary->late, 0);
	assert_in_range(clock_ns(CLOCK_REALTIME) - summary->info.realtime_ns, 0, 60 * NS_PER_SEC * time_scale());
	assert_in_range(summary->to_ns, 1, 60 * NS_PER_SEC * time_scale());
	ENTRY_FOREACH(entry, capture_open("capture"))
		if (entry->type == EV_SYSCALL_ENTRY && entry->as.SYSCALL_ENTRY.number == SYS_getpgid)
			assert_in_range(summary->info.boottime_ns + entry->time_ns + 86400 * NS_PER_SEC,
					truth(workload, "before"), truth(workload, "after"));
}

LIVE_MAIN(LIVE_TEST(int_0x80_in_a_64_bit_program), LIVE_TEST(program_of_32_bits), LIVE_TEST(restart_exec_and_exit),
	  LIVE_TEST(paths_that_are_odd_long_or_unreadable), LIVE_TEST(control_characters_never_reach_the_terminal),
	  LIVE_TEST(tracer_in_a_time_namespace))

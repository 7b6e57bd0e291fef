/* A disk that stalls or fills costs events, which are counted, and never the target or the capture's readability. */
#include <fcntl.h>
#include <poll.h>
#include <sys/fanotify.h>
#include <sys/syscall.h>

#include "tests/harness/marked.h"

/* Whoever opens a file in the directory waits until the result is closed. */
static int stall(const char *directory)
{
	int fd = fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC, O_RDONLY);

	if (fd < 0 || fanotify_mark(fd, FAN_MARK_ADD, FAN_OPEN_PERM | FAN_EVENT_ON_CHILD, AT_FDCWD, directory) < 0)
		live_skip("fanotify cannot hold up an open: %m");
	return fd;
}

static void stall_is_counted_and_lifecycle_events_get_through(void **state)
{
	require_full();
	unsigned calls = 20000000 / time_scale();
	const char *script = "echo ready; read -r _; \"$0\" $1 </dev/null; for i in 1 2 3 4 5; do (exit 7); done; echo "
			     "done; read -r _; :";
	struct process *workload = workload_start(ARGV("sh", "-c", script, WORKLOAD("getppid_loop"), fmt("%u", calls)));

	attach("capture", ARGV("--zones", "syscall", "--slice-size", "64K"), workload->pid);
	_close_ int fd = stall("capture");

	workload_go(workload);
	WAIT_UNTIL(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0);
	process_expect(workload, "done\n");
	tracectl_ok("status");
	closep(&fd);
	process_wait_ok(workload);
	detach("capture");

	const struct trace_summary *summary = summary_of("capture");
	uint64_t seen = count_with_arg("capture", SYSCALL_ENTRY, number, SYS_getppid) +
			count_with_arg("capture", SYSCALL_EXIT, number, SYS_getppid);

	assert_true(summary->complete);
	assert_true(summary->lost > 0);
	assert_in_range(seen + summary->lost, 2UL * calls, 2UL * calls + 500);
	assert_contains(warnings_of(summary), "disk");
	assert_int_equal(count_with_arg("capture", PROGRAM_EXIT, exit_code, 7), 5);
}

static void full_disk_ends_the_capture_and_not_the_command(void **state)
{
	const char *script = "mkdir small && mount -t tmpfs -o size=$2 none small && "
			     "\"$0\" record -o small/capture --zones syscall -- sh -c \"$3\" \"$1\"; "
			     "echo status=$?; cp -r small/capture .";
	const char *command = "head -c 2G /dev/zero >small/filler; \"$0\" 300000 && echo finished";

	require_bpf();
	struct process *both = run_ok(
		ARGV("unshare", "--mount", "sh", "-c", script, TRACECTL, WORKLOAD("getppid_loop"), "64m", command));

	assert_contains(both->out, "finished\n");
	/* Either the free-space floor is noticed first, which is an orderly end, or a write fails. */
	assert_contains(both->err, "space");
	assert_int_equal(truth(both, "status"), summary_of("capture")->complete ? 0 : 125);
}

LIVE_MAIN(LIVE_TEST(stall_is_counted_and_lifecycle_events_get_through),
	  LIVE_TEST(full_disk_ends_the_capture_and_not_the_command))

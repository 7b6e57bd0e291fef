#include "cli/launch/ptrace_hold.h"

#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/launch/helper_process.h"
#include "cli/launch/program_traits.h"
#include "cli/term/console.h"

/* The kernel denies a setuid program its privileges under a tracer that lacks CAP_SYS_PTRACE. */
static bool ptrace_strips_privileges(void)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

	if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
		return false;
	syscall(SYS_capget, &header, sets);
	return !(sets[CAP_TO_INDEX(CAP_SYS_PTRACE)].effective & CAP_TO_MASK(CAP_SYS_PTRACE));
}

static enum hold_reach choose_reach(const struct settings *settings, const char *program, struct error *shortfall)
{
	bool wants_all = (settings->zones & ZONES_UPROBE) && settings->children == CHILDREN_EXACT;

	if (!ptrace_strips_privileges())
		return wants_all ? HOLD_ALL : HOLD_FIRST;
	if (program_gains_privileges(program)) {
		error_format(
			shortfall, EPERM,
			"%s gains privileges, which it would lose if held, so it and its children are probed late; "
			"use sudo to miss nothing",
			program);
		return HOLD_NOTHING;
	}
	/* By the time that a child's exec is seen, the privileges are gone. */
	if (wants_all)
		error_format(
			shortfall, EPERM,
			"children are probed late, because only root can hold them without harm to setuid programs; "
			"use sudo, or --children late");
	return HOLD_FIRST;
}

__attribute__((noreturn)) static void run_loop(pid_t pid, enum hold_reach reach, int channel_fd, int result_fd,
					       struct hold_tally *tally)
{
	struct timeval timeout = {.tv_sec = HOLD_TIMEOUT_SECONDS};

	setsid();
	setsockopt(channel_fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));

	int r = ptrace_loop_seize(pid, reach);
	if (write_all(result_fd, &r, sizeof(r)) == 0 && r == 0)
		ptrace_loop_run(pid, reach, channel_fd, tally);
	_exit(0);
}

static int open_pair(int *one, int *other)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	*one = pair[0];
	*other = pair[1];
	return 0;
}

static int start_loop(struct ptrace_hold *hold, pid_t pid, enum hold_reach reach)
{
	_close_ int daemon_end = -1, loop_end = -1, result_in = -1, result_out = -1;
	void *shared = mmap(NULL, sizeof(*hold->tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		return -errno;
	hold->tally = shared;

	int r = open_pair(&daemon_end, &loop_end);
	if (r < 0)
		return r;
	r = open_pair(&result_in, &result_out);
	if (r < 0)
		return r;

	pid_t helper = helper_fork("tracectl-hold", loop_end, result_out);
	if (helper < 0)
		return helper;
	if (helper == 0)
		run_loop(pid, reach, loop_end, result_out, hold->tally);
	hold->pid = helper;
	closep(&result_out);
	if (read(result_in, &r, sizeof(r)) != sizeof(r))
		return -EPERM; /* a seccomp filter has killed it for trying */
	return r < 0 ? r : TAKE_FD(daemon_end);
}

int ptrace_hold_start(struct ptrace_hold *hold, const struct child *child, const struct settings *settings)
{
	enum hold_reach reach = choose_reach(settings, child->program, &hold->shortfall);

	if (reach == HOLD_NOTHING)
		return -1;

	int fd = start_loop(hold, child->pid, reach);
	if (fd >= 0)
		return fd;
	error_format(&hold->shortfall, fd,
		     "ptrace was refused (%m), so the command and its children are probed late; see tracectl doctor");
	return -1;
}

void ptrace_hold_end(struct ptrace_hold *hold)
{
	helper_end(&hold->pid);
	if (!hold->tally)
		return;
	if (hold->tally->timed_out)
		warning("tracerd did not answer for %d s, so the command was released from ptrace and probed late from "
			"then on",
			HOLD_TIMEOUT_SECONDS);
	if (hold->tally->copied_code)
		warning("the command has replaced its code with a copy, as on huge pages, so the calls that were "
			"probed in it are missing from then on");
	if (hold->tally->leak_checkers)
		notice("LeakSanitizer fails under ptrace, so %u %s released once loaded; any children were probed late",
		       hold->tally->leak_checkers, hold->tally->leak_checkers == 1 ? "process was" : "processes were");
	munmap(TAKE_PTR(hold->tally), sizeof(*hold->tally));
}

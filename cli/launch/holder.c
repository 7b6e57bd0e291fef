#include "cli/launch/holder.h"

#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/launch/helper.h"
#include "cli/launch/program.h"
#include "cli/term/console.h"

/* A daemon that hangs must not keep the command stopped for ever. */
#define ANSWER_TIMEOUT_SECONDS 60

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

__attribute__((noreturn)) static void run_holder(pid_t pid, enum hold_reach reach, int channel_fd, int result_fd,
						 struct hold_tally *tally)
{
	struct timeval timeout = {.tv_sec = ANSWER_TIMEOUT_SECONDS};

	setsid();
	setsockopt(channel_fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));

	int r = tracer_seize(pid, reach);
	if (write_all(result_fd, &r, sizeof(r)) == 0 && r == 0)
		tracer_run(pid, reach, channel_fd, tally);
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

static int start_holder(struct holder *holder, pid_t pid, enum hold_reach reach)
{
	_close_ int daemon_end = -1, holder_end = -1, result_in = -1, result_out = -1;
	void *shared = mmap(NULL, sizeof(*holder->tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		return -errno;
	holder->tally = shared;

	int r = open_pair(&daemon_end, &holder_end) ?: open_pair(&result_in, &result_out);
	if (r < 0)
		return r;

	pid_t helper = helper_fork("tracectl-hold", holder_end, result_out);
	if (helper < 0)
		return helper;
	if (helper == 0)
		run_holder(pid, reach, holder_end, result_out, holder->tally);
	holder->pid = helper;
	closep(&result_out);
	if (read(result_in, &r, sizeof(r)) != sizeof(r))
		return -EPERM; /* a seccomp filter has killed it for trying */
	return r < 0 ? r : TAKE_FD(daemon_end);
}

int holder_start(struct holder *holder, const struct child *child, const struct settings *settings)
{
	enum hold_reach reach = choose_reach(settings, child->program, &holder->shortfall);

	if (reach == HOLD_NOTHING)
		return -1;

	int fd = start_holder(holder, child->pid, reach);
	if (fd >= 0)
		return fd;
	error_format(&holder->shortfall, fd,
		     "ptrace was refused (%m), so the command and its children are probed late; see tracectl doctor");
	return -1;
}

void holder_end(struct holder *holder)
{
	helper_end(&holder->pid);
	if (!holder->tally)
		return;
	if (holder->tally->timed_out)
		warning("tracerd did not answer for %d s, so the command was let go and probed late from then on",
			ANSWER_TIMEOUT_SECONDS);
	if (holder->tally->leak_checkers)
		notice("LeakSanitizer fails under ptrace, so %u %s let go once loaded; any children were probed late",
		       holder->tally->leak_checkers,
		       holder->tally->leak_checkers == 1 ? "process was" : "processes were");
	munmap(TAKE_PTR(holder->tally), sizeof(*holder->tally));
}

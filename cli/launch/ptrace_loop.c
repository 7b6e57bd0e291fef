#include "cli/launch/ptrace_loop.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/arch/loader_syscalls.h"
#include "cli/launch/program_traits.h"
#include "lib/base/pids.h"
#include "lib/control/client.h"

#define SYSCALL_STOP (SIGTRAP | 0x80)
/* Where loader and libc are one, loading is taken to be over after this many syscalls that map no code. */
#define QUIET_SYSCALL_LIMIT 256

/* A thread that we trace. */
struct tracee {
	bool loading; /* between exec and the end of the loader's work: it stops at each syscall */
	bool checks_leaks;
	struct loader loader;
	unsigned quiet_syscalls;
	int mapping_fd; /* the file that the syscall under way maps as code, or -1 */
};

struct ptrace_loop {
	enum hold_reach reach;
	int hold_fd;
	bool capture_ended;
	struct hold_tally *tally;
	struct map tracees;       /* by thread id */
	struct map leak_checkers; /* program_checks_leaks' cache */
};

int ptrace_loop_seize(pid_t pid, enum hold_reach reach)
{
	long options = PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD;

	if (reach == HOLD_ALL)
		options |= PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
	return ptrace(PTRACE_SEIZE, pid, NULL, options) < 0 ? -errno : 0;
}

/* Does nothing for a thread that does not lead a process, which has no pidfd. */
static void await_probes(struct ptrace_loop *loop, pid_t tid, Control__HoldPoint point)
{
	_close_ int pidfd = pid_open(tid);
	int r = pidfd < 0 ? 0 : control_hold(loop->hold_fd, pidfd, point);

	loop->tally->timed_out = r == -EAGAIN || r == -ETIMEDOUT;
	/* Any other error is about this one process, and the capture records it. */
	loop->capture_ended = loop->tally->timed_out || r == -EPIPE || r == -ECONNRESET;
}

/* /proc may be that of an outer PID namespace, where the process has another number. */
static int open_proc(pid_t pid)
{
	_close_ int pidfd = pid_open(pid);
	_free_ char *info = NULL;
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", pidfd);
	const char *line = read_file_at(AT_FDCWD, path, 4 * KIB, &info, NULL) < 0 ? NULL : strstr(info, "\nPid:");
	if (!line)
		return -1;
	snprintf(path, sizeof(path), "/proc/%ld", strtol(line + strlen("\nPid:"), NULL, 10));
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static struct __ptrace_syscall_info where_stopped(pid_t tid)
{
	struct __ptrace_syscall_info info = {0};

	ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(info), &info);
	return info;
}

/* A failure means that the thread has been killed, which the next wait reports. */
static void resume(pid_t tid, const struct tracee *tracee, long signal)
{
	ptrace(tracee->loading ? PTRACE_SYSCALL : PTRACE_CONT, tid, NULL, signal);
}

static void end_loading(struct ptrace_loop *loop, pid_t tid, struct tracee *tracee)
{
	tracee->loading = false;
	if (loop->reach == HOLD_ALL && !tracee->checks_leaks) {
		resume(tid, tracee, 0);
		return;
	}
	if (loop->reach == HOLD_ALL)
		loop->tally->leak_checkers++;
	ptrace(PTRACE_DETACH, tid, NULL, NULL);
	map_remove(&loop->tracees, tid);
}

static void on_exec(struct ptrace_loop *loop, pid_t pid)
{
	_close_ int proc_fd = open_proc(pid);
	_free_ char *maps = NULL;
	unsigned long former_tid;

	/* When exec has changed a thread's id, the kernel refuses every request until that stop has been waited for. */
	waitid(P_PID, pid, &(siginfo_t){0}, WSTOPPED | WNOHANG | __WALL);
	/* A thread that calls exec takes over the leader's id, and its own is never reported as gone. */
	if (ptrace(PTRACE_GETEVENTMSG, pid, NULL, &former_tid) == 0)
		map_remove(&loop->tracees, former_tid);

	struct tracee *tracee = map_put(&loop->tracees, pid, NULL);
	*tracee = (struct tracee){
		.loading = true,
		.mapping_fd = -1,
		.checks_leaks = program_checks_leaks(&loop->leak_checkers, proc_fd, "exe"),
	};
	if (read_file_at(proc_fd, "maps", MIB, &maps, NULL) == 0)
		tracee->loader = loader_find(maps, where_stopped(pid).instruction_pointer);

	await_probes(loop, pid, CONTROL__HOLD_POINT__HOLD_EXEC);
	if (tracee->loader.end)
		resume(pid, tracee, 0);
	else
		end_loading(loop, pid, tracee);
}

static bool maps_code(const struct __ptrace_syscall_info *info)
{
	return syscall_is_mmap(info->arch, info->entry.nr) && (info->entry.args[2] & PROT_EXEC) &&
	       !(info->entry.args[3] & MAP_ANONYMOUS);
}

static bool is_loader_at_work(const struct tracee *tracee, const struct __ptrace_syscall_info *info)
{
	if (info->instruction_pointer < tracee->loader.start || info->instruction_pointer >= tracee->loader.end)
		return false;
	return !tracee->loader.is_libc ||
	       (tracee->quiet_syscalls < QUIET_SYSCALL_LIMIT && !syscall_starts_task(info->entry.nr));
}

static void on_code_mapped(struct ptrace_loop *loop, pid_t pid, struct tracee *tracee)
{
	_close_ int proc_fd = open_proc(pid);
	char path[32];

	snprintf(path, sizeof(path), "fd/%d", tracee->mapping_fd);
	tracee->checks_leaks |= program_checks_leaks(&loop->leak_checkers, proc_fd, path);
	tracee->quiet_syscalls = 0;
	await_probes(loop, pid, CONTROL__HOLD_POINT__HOLD_MAPPED);
}

static void on_syscall(struct ptrace_loop *loop, pid_t pid, struct tracee *tracee)
{
	struct __ptrace_syscall_info info = where_stopped(pid);

	if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
		if (!is_loader_at_work(tracee, &info)) {
			end_loading(loop, pid, tracee);
			return;
		}
		tracee->quiet_syscalls++;
		tracee->mapping_fd = maps_code(&info) ? (int)info.entry.args[4] : -1;
	} else if (info.op == PTRACE_SYSCALL_INFO_EXIT && tracee->mapping_fd >= 0 && !info.exit.is_error) {
		on_code_mapped(loop, pid, tracee);
	}
	resume(pid, tracee, 0);
}

static void on_stop(struct ptrace_loop *loop, pid_t tid, int code)
{
	int event = code >> 8, signal = code & 0xff;
	bool is_new;
	struct tracee *tracee = map_put(&loop->tracees, tid, &is_new);

	/* A child's first stop may be reported before or after its parent's fork, so only the first is used. */
	if (is_new)
		await_probes(loop, tid, CONTROL__HOLD_POINT__HOLD_FORK);

	if (event == PTRACE_EVENT_EXEC)
		on_exec(loop, tid);
	else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
		ptrace(PTRACE_LISTEN, tid, NULL, NULL); /* job control has stopped it: it stays so until SIGCONT */
	else if (code == SYSCALL_STOP)
		on_syscall(loop, tid, tracee);
	else
		resume(tid, tracee, event ? 0 : signal);
}

void ptrace_loop_run(pid_t pid, enum hold_reach reach, int hold_fd, struct hold_tally *tally)
{
	struct ptrace_loop loop = {
		.reach = reach,
		.hold_fd = hold_fd,
		.tally = tally,
		.tracees = MAP_OF(struct tracee),
		.leak_checkers = MAP_OF(bool),
	};
	siginfo_t info;

	map_put(&loop.tracees, pid, NULL);
	/* WNOWAIT leaves a signal with the stopped thread. A plain wait takes it, and it would be lost if we died then.
	 */
	while (!loop.capture_ended && waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOWAIT | __WALL) == 0) {
		if (info.si_code == CLD_TRAPPED) {
			on_stop(&loop, info.si_pid, info.si_status);
		} else {
			map_remove(&loop.tracees, info.si_pid);
			waitid(P_PID, info.si_pid, &info, WEXITED | WNOHANG | __WALL);
		}
	}
	map_free(&loop.tracees);
	map_free(&loop.leak_checkers);
}

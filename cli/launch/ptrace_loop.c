#include "cli/launch/ptrace_loop.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cli/arch/loader_syscalls.h"
#include "cli/launch/copied_code.h"
#include "cli/launch/program_traits.h"
#include "lib/base/pids.h"
#include "lib/base/vec.h"
#include "lib/control/client.h"

#define SYSCALL_STOP (SIGTRAP | 0x80)
/* Where loader and libc are one, loading is taken to be over after this many syscalls that map no code. */
#define QUIET_SYSCALL_LIMIT 256
/* So few that the socket's buffers never fill. */
#define MAX_QUESTIONS 16

/* A thread that we trace. */
struct tracee {
	bool loading; /* between exec and the end of the loader's work: it stops at each syscall */
	bool checks_leaks;
	struct loader loader;
	unsigned quiet_syscalls;
	int mapping_fd;      /* the file that the syscall under way maps as code, or -1 */
	bool has_unprobed;   /* it has mapped code that the capture has not been asked to probe yet */
	uint64_t question;   /* the number of the one whose answer it waits for, or 0 */
	int first_stop_code; /* of a new process, until it has been answered */
};

/* A request to probe a process. The capture answers them in order, and the other processes run on meanwhile. */
struct question {
	pid_t pid;
	uint64_t number;
};

struct ptrace_loop {
	enum hold_reach reach;
	int hold_fd;
	int stops_fd; /* readable once there has been a SIGCHLD */
	bool capture_ended;
	struct hold_tally *tally;
	struct map tracees;       /* by thread id */
	struct map leak_checkers; /* program_checks_leaks' cache */
	VEC(struct question) questions;
	uint64_t questions_asked;
	uint64_t give_up_ns; /* on the first of `questions` */
};

int ptrace_loop_seize(pid_t pid, enum hold_reach reach)
{
	long options = PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD;

	if (reach == HOLD_ALL)
		options |= PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
	return ptrace(PTRACE_SEIZE, pid, NULL, options) < 0 ? -errno : 0;
}

static void expect_answer(struct ptrace_loop *loop)
{
	loop->give_up_ns = clock_ns(CLOCK_MONOTONIC) + HOLD_TIMEOUT_SECONDS * NS_PER_SEC;
}

/* Any other error is about one process, and the capture records it. */
static void check_channel(struct ptrace_loop *loop, int result)
{
	loop->tally->timed_out |= result == -EAGAIN || result == -ETIMEDOUT;
	loop->capture_ended |= loop->tally->timed_out || result == -EPIPE || result == -ECONNRESET;
}

/* Returns whether the thread is to stay stopped until the answer. One that leads no process has no pidfd, and is not.
 */
static bool ask_for_probes(struct ptrace_loop *loop, pid_t tid, struct tracee *tracee, Control__HoldPoint point)
{
	_close_ int pidfd = pid_open(tid);
	int r = pidfd < 0 ? -ESRCH : control_hold(loop->hold_fd, pidfd, point);

	check_channel(loop, r);
	if (r < 0)
		return false;
	/* Or each wait would report this stop again. It holds no signal that could be lost. */
	waitid(P_PID, tid, &(siginfo_t){0}, WSTOPPED | WNOHANG | __WALL);
	if (loop->questions.count == 0)
		expect_answer(loop);
	tracee->has_unprobed = false;
	tracee->question = ++loop->questions_asked;
	vec_push(&loop->questions, (struct question){.pid = tid, .number = tracee->question});
	return true;
}

static int open_proc(pid_t pid)
{
	_free_ char *path = xasprintf("/proc/%d", pid_in_proc(pid));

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

/* From a stop at exec or in the loader. */
static void go_on(struct ptrace_loop *loop, pid_t tid, const struct tracee *tracee)
{
	if (tracee->loading || (loop->reach == HOLD_ALL && !tracee->checks_leaks)) {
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
		.mapping_fd = -1,
		.checks_leaks = program_checks_leaks(&loop->leak_checkers, proc_fd, "exe"),
	};
	if (read_file_at(proc_fd, "maps", MIB, &maps, NULL) == 0)
		tracee->loader = loader_find(maps, where_stopped(pid).instruction_pointer);
	tracee->loading = tracee->loader.end != 0;
	if (!ask_for_probes(loop, pid, tracee, CONTROL__HOLD_POINT__HOLD_EXEC))
		go_on(loop, pid, tracee);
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
	tracee->has_unprobed = true;
}

/* glibc's loader maps all libraries, then sets the thread pointer, and only then runs any of their code. So one
 * question serves for all of them. With audit libraries it sets the pointer first, and each library needs its own. */
static void on_syscall_entry(struct tracee *tracee, const struct __ptrace_syscall_info *info)
{
	tracee->loading = is_loader_at_work(tracee, info);
	tracee->quiet_syscalls++;
	tracee->mapping_fd = maps_code(info) ? (int)info->entry.args[4] : -1;
	if (!tracee->loader.maps_all_first ||
	    !syscall_sets_thread_pointer(info->arch, info->entry.nr, info->entry.args[0]))
		return;
	tracee->loader.maps_all_first = false;
	if (tracee->has_unprobed)
		tracee->loading = false;
}

static void on_syscall(struct ptrace_loop *loop, pid_t pid, struct tracee *tracee)
{
	struct __ptrace_syscall_info info = where_stopped(pid);

	if (info.op == PTRACE_SYSCALL_INFO_ENTRY)
		on_syscall_entry(tracee, &info);
	else if (info.op == PTRACE_SYSCALL_INFO_EXIT && tracee->mapping_fd >= 0 && !info.exit.is_error)
		on_code_mapped(loop, pid, tracee);

	bool needs_probes = tracee->has_unprobed && (!tracee->loading || !tracee->loader.maps_all_first);
	if (!needs_probes || !ask_for_probes(loop, pid, tracee, CONTROL__HOLD_POINT__HOLD_MAPPED))
		go_on(loop, pid, tracee);
}

static bool undo_trap_in_copy(struct ptrace_loop *loop, pid_t tid)
{
	siginfo_t info;

	if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) < 0 || info.si_code != SI_KERNEL)
		return false;
	_close_ int proc_fd = open_proc(tid);
	bool is_undone = copied_code_repair(proc_fd, tid, where_stopped(tid).instruction_pointer);

	loop->tally->copied_code |= is_undone;
	return is_undone;
}

static void serve_stop(struct ptrace_loop *loop, pid_t tid, struct tracee *tracee, int code)
{
	int event = code >> 8, signal = code & 0xff;

	if (event == PTRACE_EVENT_EXEC)
		on_exec(loop, tid);
	else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
		ptrace(PTRACE_LISTEN, tid, NULL, NULL); /* job control has stopped it: it stays so until SIGCONT */
	else if (code == SYSCALL_STOP)
		on_syscall(loop, tid, tracee);
	else
		resume(tid, tracee, event || (signal == SIGTRAP && undo_trap_in_copy(loop, tid)) ? 0 : signal);
}

static void on_stop(struct ptrace_loop *loop, pid_t tid, int code)
{
	bool is_new;
	struct tracee *tracee = map_put(&loop->tracees, tid, &is_new);

	/* A child's first stop may be reported before or after its parent's fork, so only the first is used. */
	if (is_new && ask_for_probes(loop, tid, tracee, CONTROL__HOLD_POINT__HOLD_FORK))
		tracee->first_stop_code = code;
	else
		serve_stop(loop, tid, tracee, code);
}

static void take_answer(struct ptrace_loop *loop)
{
	_message_ Control__Reply *reply = NULL;
	struct question question = loop->questions.items[0];
	struct tracee *tracee = map_get(&loop->tracees, question.pid);

	check_channel(loop, control_receive(loop->hold_fd, &reply, NULL));
	vec_remove(&loop->questions, 0);
	expect_answer(loop);
	/* It may have been killed meanwhile, and its id given to another. */
	if (!tracee || tracee->question != question.number)
		return;
	tracee->question = 0;
	if (tracee->first_stop_code)
		serve_stop(loop, question.pid, tracee, TAKE(tracee->first_stop_code, 0));
	else
		go_on(loop, question.pid, tracee);
}

/* Takes an answer that has come. If it `waits`, it returns once there is an answer or a stop that could be served. */
static void look_for_answer(struct ptrace_loop *loop, bool waits)
{
	struct pollfd fds[] = {{.fd = loop->hold_fd, .events = POLLIN},
			       {.fd = loop->questions.count < MAX_QUESTIONS ? loop->stops_fd : -1, .events = POLLIN}};
	uint64_t left_ns = loop->give_up_ns - MIN(clock_ns(CLOCK_MONOTONIC), loop->give_up_ns);
	struct signalfd_siginfo unused;

	poll(fds, ARRAY_SIZE(fds), waits ? (int)(left_ns / NS_PER_MS) : 0);
	if (fds[1].revents && read(loop->stops_fd, &unused, sizeof(unused)) < 0)
		closep(&loop->stops_fd);
	if (fds[0].revents)
		take_answer(loop);
	else if (left_ns == 0)
		check_channel(loop, -ETIMEDOUT);
}

/* Returns 1 if a thread had stopped or ended, 0 if none had, and -1 if none is left. */
static int serve_next(struct ptrace_loop *loop, bool waits)
{
	siginfo_t info = {0};

	/* WNOWAIT leaves a signal with the stopped thread. A plain wait takes it, and it would be lost if we died then.
	 */
	if (waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOWAIT | __WALL | (waits ? 0 : WNOHANG)) < 0)
		return -1;
	if (!info.si_pid)
		return 0;
	if (info.si_code == CLD_TRAPPED) {
		on_stop(loop, info.si_pid, info.si_status);
	} else {
		map_remove(&loop->tracees, info.si_pid);
		waitid(P_PID, info.si_pid, &info, WEXITED | WNOHANG | __WALL);
	}
	return 1;
}

/* The helper process has every signal blocked. An ignored SIGCHLD would not be sent at all. */
static int open_stops(void)
{
	sigset_t signals;

	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

void ptrace_loop_run(pid_t pid, enum hold_reach reach, int hold_fd, struct hold_tally *tally)
{
	struct ptrace_loop loop = {
		.reach = reach,
		.hold_fd = hold_fd,
		.stops_fd = open_stops(),
		.tally = tally,
		.tracees = MAP_OF(struct tracee),
		.leak_checkers = MAP_OF(bool),
	};

	map_put(&loop.tracees, pid, NULL);
	while (!loop.capture_ended) {
		int served = loop.questions.count < MAX_QUESTIONS ? serve_next(&loop, loop.questions.count == 0) : 0;

		if (served < 0)
			break;
		if (loop.questions.count > 0)
			look_for_answer(&loop, served == 0);
	}
	closep(&loop.stops_fd);
	vec_free(&loop.questions);
	map_free(&loop.tracees);
	map_free(&loop.leak_checkers);
}

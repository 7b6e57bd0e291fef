#include "cli/launch/job.h"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/launch/helper.h"

static const int passed_on[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
				SIGALRM, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT};

static sigset_t only(int signal)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signal);
	return set;
}

int signals_divert(const sigset_t *signals, struct error *error)
{
	int fd = signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK);

	if (fd < 0)
		return error_set(error, errno, "cannot watch for signals: %m");
	sigprocmask(SIG_BLOCK, signals, NULL);
	/* A closed standard error must not end the recording. */
	signal(SIGPIPE, SIG_IGN);
	return fd;
}

/* Reads a signal's number, and answers whether that one was pending. */
__attribute__((noreturn)) static void run_witness(int fd)
{
	for (uint8_t signal; read(fd, &signal, 1) == 1;) {
		sigset_t set = only(signal);
		bool pending = sigtimedwait(&set, NULL, &(struct timespec){0}) > 0;

		send(fd, &pending, 1, 0);
	}
	_exit(0);
}

int job_start(struct job *job, pid_t pid, struct error *error)
{
	sigset_t signals = only(SIGCHLD);
	int pair[2];

	job->pid = pid;
	for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++)
		sigaddset(&signals, passed_on[i]);
	job->signal_fd = signals_divert(&signals, error);
	if (job->signal_fd < 0)
		return job->signal_fd;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(error, errno, "cannot watch for signals: %m");
	job->witness_fd = pair[0];

	pid_t witness = helper_fork("tracectl-group", pair[1], -1);
	if (witness == 0)
		run_witness(pair[1]);
	close(pair[1]);
	if (witness < 0)
		return error_set(error, witness, "cannot start a process to watch for signals: %m");
	job->witness = witness;
	job_attend(job);
	return 0;
}

static bool witness_has(const struct job *job, uint8_t signal)
{
	bool pending = false;

	return send(job->witness_fd, &signal, 1, MSG_NOSIGNAL) == 1 && read(job->witness_fd, &pending, 1) == 1 &&
	       pending;
}

/* The kernel signals the newest member of a group first, so the witness has it before we do. */
static bool command_has_it_too(const struct job *job, int signal)
{
	siginfo_t info = {0};

	/* After a SIGSTOP for the group and a SIGCONT for us alone, the witness could not answer. */
	if (waitid(P_PID, job->witness, &info, WSTOPPED | WNOHANG) == 0 && info.si_pid) {
		kill(job->witness, SIGCONT);
		witness_has(job, SIGCONT);
	}
	return witness_has(job, signal) && getpgid(job->pid) == getpgrp();
}

static void on_signal(struct job *job, int signal)
{
	if (signal == SIGCHLD || job->ended)
		return;
	if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU || signal == SIGCONT)
		job->stop_was_sent = signal != SIGCONT;
	if (!command_has_it_too(job, signal))
		kill(job->pid, signal);
}

static void read_state(struct job *job)
{
	for (int status; !job->ended && waitpid(job->pid, &status, WNOHANG | WUNTRACED | WCONTINUED) > 0;) {
		job->stopped_by = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
		job->ended = WIFEXITED(status) || WIFSIGNALED(status);
		job->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	}
}

/* Whether a shell waits to hear of this stop. Whoever stops the command by its id will continue it by its id, and
 * would leave us stopped. */
static bool stop_is_job_control(const struct job *job)
{
	_close_ int terminal = open("/dev/tty", O_RDONLY | O_NOCTTY | O_CLOEXEC);
	pid_t group = getpgid(job->pid);
	bool has_terminal = terminal >= 0 && tcgetpgrp(terminal) == group;

	return job->stop_was_sent || (has_terminal && (job->stopped_by != SIGSTOP || group != getpgrp()));
}

static void stop_with_command(struct job *job)
{
	int signal = TAKE(job->stopped_by, 0);
	sigset_t set = only(signal);

	raise(signal);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	sigprocmask(SIG_BLOCK, &set, NULL);
}

void job_attend(struct job *job)
{
	for (struct signalfd_siginfo info; read(job->signal_fd, &info, sizeof(info)) == sizeof(info);)
		on_signal(job, info.ssi_signo);
	read_state(job);
	if (job->stopped_by && stop_is_job_control(job))
		stop_with_command(job);
}

void job_free(struct job *job)
{
	helper_end(&job->witness);
	closep(&job->witness_fd);
	closep(&job->signal_fd);
}

#include "cli/launch/signal_relay.h"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/launch/helper_process.h"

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

int signal_relay_start(struct signal_relay *relay, pid_t pid, struct error *error)
{
	sigset_t signals = only(SIGCHLD);
	int pair[2];

	relay->pid = pid;
	for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++)
		sigaddset(&signals, passed_on[i]);
	relay->signal_fd = signals_divert(&signals, error);
	if (relay->signal_fd < 0)
		return relay->signal_fd;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_set(error, errno, "cannot watch for signals: %m");
	relay->witness_fd = pair[0];

	pid_t witness = helper_fork("tracectl-group", pair[1], -1);
	if (witness == 0)
		run_witness(pair[1]);
	close(pair[1]);
	if (witness < 0)
		return error_set(error, witness, "cannot start a process to watch for signals: %m");
	relay->witness = witness;
	signal_relay_dispatch(relay);
	return 0;
}

static bool witness_has(const struct signal_relay *relay, uint8_t signal)
{
	bool pending = false;

	return send(relay->witness_fd, &signal, 1, MSG_NOSIGNAL) == 1 && read(relay->witness_fd, &pending, 1) == 1 &&
	       pending;
}

/* The kernel signals the newest member of a group first, so the witness has it before we do. */
static bool command_has_it_too(const struct signal_relay *relay, int signal)
{
	siginfo_t info = {0};

	/* After a SIGSTOP for the group and a SIGCONT for us alone, the witness could not answer. */
	if (waitid(P_PID, relay->witness, &info, WSTOPPED | WNOHANG) == 0 && info.si_pid) {
		kill(relay->witness, SIGCONT);
		witness_has(relay, SIGCONT);
	}
	return witness_has(relay, signal) && getpgid(relay->pid) == getpgrp();
}

static void on_signal(struct signal_relay *relay, int signal)
{
	if (signal == SIGCHLD || relay->ended)
		return;
	if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU || signal == SIGCONT)
		relay->stop_was_sent = signal != SIGCONT;
	if (!command_has_it_too(relay, signal))
		kill(relay->pid, signal);
}

static void read_state(struct signal_relay *relay)
{
	for (int status; !relay->ended && waitpid(relay->pid, &status, WNOHANG | WUNTRACED | WCONTINUED) > 0;) {
		relay->stopped_by = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
		relay->ended = WIFEXITED(status) || WIFSIGNALED(status);
		relay->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	}
}

/* Whether a shell waits to hear of this stop. Whoever stops the command by its id will continue it by its id, and
 * would leave us stopped. */
static bool stop_is_job_control(const struct signal_relay *relay)
{
	_close_ int terminal = open("/dev/tty", O_RDONLY | O_NOCTTY | O_CLOEXEC);
	pid_t group = getpgid(relay->pid);
	bool has_terminal = terminal >= 0 && tcgetpgrp(terminal) == group;

	return relay->stop_was_sent || (has_terminal && (relay->stopped_by != SIGSTOP || group != getpgrp()));
}

static void stop_with_command(struct signal_relay *relay)
{
	int signal = TAKE(relay->stopped_by, 0);
	sigset_t set = only(signal);

	raise(signal);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	sigprocmask(SIG_BLOCK, &set, NULL);
}

void signal_relay_dispatch(struct signal_relay *relay)
{
	for (struct signalfd_siginfo info; read(relay->signal_fd, &info, sizeof(info)) == sizeof(info);)
		on_signal(relay, info.ssi_signo);
	read_state(relay);
	if (relay->stopped_by && stop_is_job_control(relay))
		stop_with_command(relay);
}

void signal_relay_free(struct signal_relay *relay)
{
	helper_end(&relay->witness);
	closep(&relay->witness_fd);
	closep(&relay->signal_fd);
}

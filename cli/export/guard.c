#include "cli/export/guard.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SMALLER_ADVICE "export a part with --from and --to, or use a machine with more memory"

/* What the child leaves for its parent. */
struct testament {
	struct export_claim claim;
	bool lacked_memory;
};

static struct testament *testament;

/* Our allocators abort, and so do those of libraries. */
static void note_abort(int number)
{
	(void)number;
	testament->lacked_memory = errno == ENOMEM; /* NOLINT(bugprone-signal-handler): reading errno is safe */
	if (testament->lacked_memory)
		_exit(EXIT_FAILURE);
}

/* Passes on the signals that ask for an end. A terminal's come to the child twice, and the second ends it at once. */
static int wait_for(pid_t child, const sigset_t *watched)
{
	int status = 0;

	while (waitpid(child, &status, WNOHANG) == 0) {
		int number = sigwaitinfo(watched, NULL);

		if (number > 0 && number != SIGCHLD)
			kill(child, number);
	}
	return status;
}

static int tell_of_death(const struct export_format *format, const struct export_job *job, int number)
{
	bool is_removed = export_remove(format, job->output, &testament->claim);
	_free_ char *fate = is_removed ? xasprintf("%s is removed", job->output) : xstrdup("its output is incomplete");

	if (testament->lacked_memory)
		return fail("the export ran out of memory, and %s; " SMALLER_ADVICE, fate);
	if (number == SIGKILL)
		return fail("the export was killed, probably for lack of memory, and %s; " SMALLER_ADVICE, fate);
	if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGPIPE)
		raise(number);
	return fail("the export ended with SIG%s, and %s", sigabbrev_np(number) ?: "NAL", fate);
}

int export_guard(const struct export_format *format, struct export_job *job,
		 int (*run)(const struct export_format *format, struct export_job *job))
{
	sigset_t watched, before;
	pid_t parent = getpid();

	testament = mmap(NULL, sizeof(*testament), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (testament == MAP_FAILED)
		return fail("cannot start the export: %m");
	job->claim = &testament->claim;
	sigemptyset(&watched);
	for (const int *number = (const int[]){SIGCHLD, SIGINT, SIGTERM, SIGHUP, 0}; *number; number++)
		sigaddset(&watched, *number);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &watched, &before);

	pid_t child = fork();

	if (child < 0)
		return fail("cannot start the export: %m");
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		if (getppid() != parent)
			_exit(EXIT_FAILURE);
		signal(SIGABRT, note_abort);
		sigprocmask(SIG_SETMASK, &before, NULL);
		return run(format, job);
	}
	int status = wait_for(child, &watched);

	sigprocmask(SIG_SETMASK, &before, NULL);
	if (WIFEXITED(status) && !testament->lacked_memory)
		return WEXITSTATUS(status);
	return tell_of_death(format, job, WIFSIGNALED(status) ? WTERMSIG(status) : 0);
}

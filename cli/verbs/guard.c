#include "cli/verbs/guard.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/term/memory.h"

/* What the child leaves for its parent. */
struct testament {
	const struct export_format *format; /* NULL if it writes no file */
	const char *output;
	struct export_claim claim;
	bool lacked_memory;
};

static struct testament *testament;

void guard_output(const struct export_format *format, struct export_job *job)
{
	testament->format = format;
	testament->output = job->output;
	job->claim = &testament->claim;
}

static void leave_for_lack_of_memory(void)
{
	testament->lacked_memory = true;
	_exit(EXIT_FAILED);
}

/* Passes on the signals that ask for an end, except for Ctrl-C, which the terminal gives to both. */
static int wait_for(pid_t child, const sigset_t *watched)
{
	int status = 0;

	while (waitpid(child, &status, WNOHANG) == 0) {
		siginfo_t signal;
		int number = sigwaitinfo(watched, &signal);

		if (number > 0 && number != SIGCHLD && !(number == SIGINT && signal.si_code == SI_KERNEL))
			kill(child, number);
	}
	return status;
}

static int tell_of_death(const char *verb, int number)
{
	bool is_removed = testament->format && export_remove(testament->format, testament->output, &testament->claim);
	_free_ char *fate =
		is_removed ? xasprintf("%s is removed", testament->output) : xstrdup("its output is incomplete");
	bool takes_window = streq(verb, "export") || streq(verb, "report") || streq(verb, "diff");
	const char *advice = takes_window ? "take a part with --from and --to, or use a machine with more memory"
					  : "use a machine with more memory";
	_free_ char *subject = xasprintf(streq(verb, "info") || streq(verb, "fleet") ? "%s" : "the %s", verb);

	progress_clear();
	if (testament->lacked_memory)
		return fail("%s ran out of memory, and %s; %s", subject, fate, advice);
	if (number == SIGKILL)
		return fail("%s was killed, probably for lack of memory, and %s; %s", subject, fate, advice);
	if (!testament->format || number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGPIPE) {
		/* If there is a core dump, it is the child's. */
		prctl(PR_SET_DUMPABLE, 0);
		raise(number);
	}
	return fail("%s ended with SIG%s, and %s", subject, sigabbrev_np(number) ?: "NAL", fate);
}

int guard_run(const struct verb *verb, const struct global_options *global, int argc, char **argv)
{
	sigset_t watched, before;
	pid_t parent = getpid();

	memory_watch(fail_for_lack_of_memory);
	testament = mmap(NULL, sizeof(*testament), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (testament == MAP_FAILED)
		fail_for_lack_of_memory();
	sigemptyset(&watched);
	for (const int *number = (const int[]){SIGCHLD, SIGINT, SIGTERM, SIGHUP, 0}; *number; number++)
		sigaddset(&watched, *number);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &watched, &before);

	pid_t child = fork();

	if (child < 0)
		return fail("cannot start a process for %s: %m", verb->name);
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		if (getppid() != parent)
			_exit(EXIT_FAILED);
		memory_watch(leave_for_lack_of_memory);
		sigprocmask(SIG_SETMASK, &before, NULL);
		return verb->run(global, argc, argv);
	}
	int status = wait_for(child, &watched);

	sigprocmask(SIG_SETMASK, &before, NULL);
	if (WIFEXITED(status) && !testament->lacked_memory)
		return WEXITSTATUS(status);
	return tell_of_death(verb->name, WIFSIGNALED(status) ? WTERMSIG(status) : 0);
}

/* Counts SIGINTs until SIGTERM. With a number, first sends itself that many signals and checks that each arrives. */
#include <signal.h>

#include "tests/workloads/workload.h"

static volatile sig_atomic_t counts[NSIG];

static void count(int signal)
{
	counts[signal]++;
	if (signal == SIGINT && write(STDOUT_FILENO, "interrupted\n", 12) < 0)
		_exit(1);
}

int main(int argc, char **argv)
{
	sigset_t term, none;

	sigemptyset(&none);
	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	sigprocmask(SIG_BLOCK, &term, NULL);
	signal(SIGINT, count);
	signal(SIGTERM, count);
	signal(SIGTRAP, count);

	say("pid=%d\nready", getpid());
	for (long i = workload_number(argc, argv, 1, 0); i > 0; i--)
		raise(SIGTRAP);
	say("traps=%d", counts[SIGTRAP]);
	while (!counts[SIGTERM])
		sigsuspend(&none);
	say("interrupts=%d", counts[SIGINT]);
	return 5;
}

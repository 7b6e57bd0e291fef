/* fibre_locks SWITCHES: two fibres on one thread. As in fibre libraries, pthread_mutex_lock is the program's own, and
 * unless SWITCHES is 0 it switches stacks. */
#include <ucontext.h>

#include "tests/workloads/marked.h"

static ucontext_t contexts[3];
static int running, switches;

NOINLINE int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	if (switches) {
		running = !running;
		swapcontext(&contexts[!running], &contexts[running]);
	}
	return pthread_mutex_trylock(mutex);
}

static void fibre(void)
{
	marked_calls(MARKED_ROUNDS / 2);
}

int main(int argc, char **argv)
{
	static char stacks[2][65536];

	say("mutex=%p", (void *)&marked_mutex);
	switches = workload_number(argc, argv, 1, 1);
	workload_ready();
	for (int i = 0; i < 2; i++) {
		getcontext(&contexts[i]);
		contexts[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof(stacks[i])};
		contexts[i].uc_link = &contexts[i + 1];
		makecontext(&contexts[i], fibre, 0);
	}
	swapcontext(&contexts[2], &contexts[0]);
	return 0;
}

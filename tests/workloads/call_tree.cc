/* call_tree CASE [N]: calls functions named t_* in each way that a call can end. */
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <pthread.h>
#include <ucontext.h>

#include "tests/workloads/workload.h"

static volatile long sink;
static jmp_buf escape;
static ucontext_t home, away;

extern "C" {
NOINLINE void t_leaf()
{
	sink = sink + 1;
}

NOINLINE void t_twice()
{
	t_leaf();
	t_leaf();
	KEEP(0);
}

NOINLINE void t_recurse(long depth)
{
	if (depth > 1)
		t_recurse(depth - 1);
	KEEP(0);
}

NOINLINE void t_tail()
{
	sink = 0;
	t_leaf();
}

NOINLINE pid_t t_library()
{
	return getppid();
}

NOINLINE void t_pong(long rounds);

NOINLINE void t_ping(long rounds)
{
	if (rounds > 0)
		t_pong(rounds);
}

NOINLINE void t_pong(long rounds)
{
	t_ping(rounds - 1);
}

static inline __attribute__((always_inline)) void t_inlined()
{
	t_leaf();
	KEEP(0);
}

NOINLINE void t_inlines()
{
	t_inlined();
	t_inlined();
}

NOINLINE void t_escape(bool by_exception)
{
	if (by_exception)
		throw 1;
	longjmp(escape, 1);
}

NOINLINE void t_middle(bool by_exception)
{
	t_escape(by_exception);
	KEEP(0);
}

/* Its callee runs further down the stack than the abandoned frames were, and nothing has written over those. */
NOINLINE static void untraced_with_room()
{
	char room[8192];

	KEEP(room);
	t_leaf();
	KEEP(0);
}

NOINLINE void t_catch()
{
	for (int i = 0; i < 2; i++)
		try {
			t_middle(true);
		} catch (int) {
		}
	t_leaf();
	KEEP(0);
}

NOINLINE void t_setjmp()
{
	if (!setjmp(escape))
		t_middle(false);
	untraced_with_room();
	KEEP(0);
}

NOINLINE void t_handler(int)
{
	t_leaf();
	KEEP(0);
}

NOINLINE void t_signalled()
{
	raise(SIGUSR1);
	t_leaf();
	KEEP(0);
}

NOINLINE void t_yield()
{
	swapcontext(&away, &home);
	KEEP(0);
}

NOINLINE void t_resume()
{
	swapcontext(&home, &away);
	KEEP(0);
}

NOINLINE void t_sleep(long ms)
{
	usleep(ms * 1000);
	KEEP(0);
}

NOINLINE void t_slow()
{
	t_sleep(20);
	t_twice();
	KEEP(0);
}
}

/* The signal stack is above the frames that the handler interrupts. */
NOINLINE static void handle_signal()
{
	char memory[1 << 16];
	stack_t stack = {memory, 0, sizeof(memory)};
	struct sigaction action = {};

	action.sa_handler = t_handler;
	action.sa_flags = SA_ONSTACK;
	sigaltstack(&stack, nullptr);
	sigaction(SIGUSR1, &action, nullptr);
	t_signalled();
	stack.ss_flags = SS_DISABLE;
	sigaltstack(&stack, nullptr);
}

static void switch_stacks()
{
	static char memory[1 << 16];

	getcontext(&away);
	away.uc_stack = {memory, 0, sizeof(memory)};
	away.uc_link = &home;
	makecontext(&away, t_yield, 0);
	t_resume();
	t_resume();
}

static void *call_often(void *count)
{
	for (long i = 0; i < *static_cast<long *>(count); i++)
		t_twice();
	return nullptr;
}

static void shapes()
{
	t_twice();
	t_recurse(3);
	t_tail();
	t_inlines();
	t_catch();
	t_setjmp();
	handle_signal();
	KEEP(t_library());
}

int main(int argc, char **argv) /* NOLINT(bugprone-exception-escape): t_setjmp never throws */
{
	const char *name = argc > 1 ? argv[1] : "";
	long count = workload_number(argc, argv, 2, 1);
	pthread_t threads[2];

	workload_ready();
	if (!strcmp(name, "shapes"))
		shapes();
	if (!strcmp(name, "deep")) {
		t_recurse(count);
		t_ping(count);
	}
	if (!strcmp(name, "coroutine"))
		switch_stacks();
	if (!strcmp(name, "slow"))
		t_slow();
	if (!strcmp(name, "threads")) {
		for (pthread_t &thread : threads)
			pthread_create(&thread, nullptr, call_often, &count);
		for (pthread_t thread : threads)
			pthread_join(thread, nullptr);
	}
	say("done");
	return 0;
}

/* odd_stacks MODE: library calls amid the things that return probes and stack walkers stumble over. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include "tests/workloads/marked.h"

#define STACK_BYTES (256 << 10)

static ucontext_t contexts[3];
static char stacks[2][STACK_BYTES] __attribute__((aligned(4096)));

NOINLINE static void hop_over(int from)
{
	swapcontext(&contexts[from], &contexts[!from]);
	KEEP(0);
}

static void coroutine(int self)
{
	for (int i = 0; i < MARKED_ROUNDS / 2; i++) {
		marked_calls(1);
		hop_over(self);
	}
}

static void coroutines(void)
{
	workload_ready();
	for (int i = 0; i < 2; i++) {
		getcontext(&contexts[i]);
		contexts[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = STACK_BYTES};
		contexts[i].uc_link = &contexts[2];
		makecontext(&contexts[i], (void (*)(void))coroutine, 1, i);
	}
	swapcontext(&contexts[2], &contexts[0]);
}

static sigjmp_buf landing;

static void hop_out(int signal)
{
	siglongjmp(landing, signal);
}

/* Leaves pthread_mutex_trylock by its fault, more often than the kernel or we have room for open calls. */
static void jumps(void)
{
	pthread_mutex_t *volatile nowhere = (pthread_mutex_t *)64;

	signal(SIGSEGV, hop_out);
	workload_ready();
	for (volatile int i = 0; i < MARKED_ROUNDS; i++) {
		if (!sigsetjmp(landing, 1))
			KEEP(pthread_mutex_trylock(nowhere));
		marked_calls(1);
	}
}

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static atomic_int handled;

static void handle_on_own_stack(int signal)
{
	marked_calls(1);
	handled += signal == SIGUSR1;
}

static void *wait_at_gate(void *unused)
{
	sigaltstack(&(stack_t){.ss_sp = stacks[1], .ss_size = STACK_BYTES}, NULL);
	pthread_mutex_lock(&gate);
	pthread_mutex_unlock(&gate);
	return unused;
}

/* A handler makes calls on a stack above that of its thread, which is in the middle of a call. */
static void interrupt_a_call(int set_up_first)
{
	pthread_attr_t attributes;
	pthread_t thread;

	if (!set_up_first)
		workload_ready();
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle_on_own_stack, .sa_flags = SA_ONSTACK}, NULL);
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stacks[0], STACK_BYTES);
	pthread_mutex_lock(&gate);
	pthread_create(&thread, &attributes, wait_at_gate, NULL);
	while (*(volatile int *)&gate != 2) /* locked, with a waiter */
		sched_yield();
	workload_pause(set_up_first ? "ready" : "set up");
	for (int i = 0; i < MARKED_ROUNDS; i++) {
		pthread_kill(thread, SIGUSR1);
		while (handled == i)
			sched_yield();
	}
	pthread_mutex_unlock(&gate);
	pthread_join(thread, NULL);
	say("gate=%p", (void *)&gate);
}

static void signal_stack_first(void)
{
	interrupt_a_call(1);
}

static void signal_stack_later(void)
{
	interrupt_a_call(0);
}

/* Calls without a pause until its input ends, with a signal stack among its own frames that it never uses. */
static void signal_stack_amid_calls(void)
{
	char stack[65536];
	long rounds = 0;

	workload_ready();
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle_on_own_stack, .sa_flags = SA_ONSTACK}, NULL);
	sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
	for (; poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 0; rounds++)
		marked_calls(1);
	say("rounds=%ld", rounds);
}

#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void seccomp(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ALLOW(brk),
		ALLOW(getrandom),
		ALLOW(exit_group),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};

	workload_ready();
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof(filter) / sizeof(*filter), filter}))
		abort();
	marked_calls(MARKED_ROUNDS);
}

static void descend(unsigned path);

NOINLINE static void left(unsigned path)
{
	descend(path);
	KEEP(0);
}

NOINLINE static void right(unsigned path)
{
	descend(path);
	KEEP(1);
}

/* The stack spells the number in binary, below its leading one. */
__attribute__((always_inline)) static inline void descend(unsigned path)
{
	if (path == 1)
		marked_calls(1);
	else
		(path & 1 ? right : left)(path / 2);
}

static void many_stacks(void)
{
	workload_ready();
	for (unsigned path = 4096; path < 8192; path++)
		descend(path);
}

int main(int argc, char **argv)
{
	return run_mode((const struct mode[]){{"coroutines", coroutines},
					      {"jumps", jumps},
					      {"signal-stack-first", signal_stack_first},
					      {"signal-stack-later", signal_stack_later},
					      {"signal-stack-amid-calls", signal_stack_amid_calls},
					      {"seccomp", seccomp},
					      {"many-stacks", many_stacks},
					      {0}},
			argc, argv);
}

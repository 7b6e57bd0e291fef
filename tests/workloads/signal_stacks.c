/* signal_stacks MODE SIGNAL...: a thread with a signal stack, and those signals set up as the mode says. At the end
 * it prints whether a return probe replaces the return address of its library calls. */
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>

#include "tests/workloads/marked.h"

#define STACK_BYTES (256 << 10)

static char stacks[2][STACK_BYTES] __attribute__((aligned(4096)));
static char **signals;
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static atomic_int handled;

/* Notes where its return address is, and jumps to pthread_mutex_trylock. */
int trylock_watched(void *mutex);
void *volatile *volatile return_slot;
void *volatile return_address;
__asm__(".pushsection .text\n"
	"trylock_watched: mov %rsp, return_slot(%rip)\n"
	"mov (%rsp), %rax\n"
	"mov %rax, return_address(%rip)\n"
	"jmp pthread_mutex_trylock@PLT\n"
	".popsection");
static sigjmp_buf landing;
static volatile int diverted;

static void look_at_return_slot(int number)
{
	diverted = *return_slot != return_address;
	siglongjmp(landing, number);
}

/* A fault stops the call halfway. */
static int calls_are_diverted(void)
{
	signal(SIGSEGV, look_at_return_slot);
	if (sigsetjmp(landing, 1) == 0)
		trylock_watched((void *)64);
	return diverted;
}

static void make_calls(int number)
{
	marked_calls(1);
	handled += number > 0;
}

/* By the system call, since the C library keeps signals 32 and 33 from programs. None of these is delivered. */
static void set_actions(void (*handler)(int), unsigned long flags)
{
	struct {
		void (*handler)(int);
		unsigned long flags, restorer, mask;
	} action = {.handler = handler, .flags = flags};

	for (char **text = signals; *text; text++) {
		int number = atoi(*text);

		if (syscall(SYS_rt_sigaction, number, &action, NULL, sizeof(action.mask)) < 0 && number != SIGKILL &&
		    number != SIGSTOP)
			abort();
	}
}

static struct arrangement {
	void (*handler)(int);
	unsigned long flags;
	int stack_is_below, awaits_guard;
} arranged;

static void use_signal_stack(void)
{
	sigaltstack(&(stack_t){.ss_sp = stacks[!arranged.stack_is_below], .ss_size = STACK_BYTES}, NULL);
}

static pthread_t start_thread(void *(*routine)(void *))
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stacks[arranged.stack_is_below], STACK_BYTES);
	pthread_create(&thread, &attributes, routine, NULL);
	return thread;
}

static void *call_as_arranged(void *unused)
{
	use_signal_stack();
	set_actions(arranged.handler, arranged.flags);
	workload_ready();
	marked_calls(MARKED_ROUNDS);
	return unused;
}

static void arrange(struct arrangement arrangement)
{
	arranged = arrangement;
	pthread_join(start_thread(call_as_arranged), NULL);
	for (int i = 0; arranged.awaits_guard && i < 3000 && calls_are_diverted(); i++)
		usleep(10000);
	say("diverted=%d", calls_are_diverted());
}

static void unsafe(void)
{
	arrange((struct arrangement){.handler = make_calls, .flags = SA_ONSTACK, .awaits_guard = 1});
}

static void above(void)
{
	arrange((struct arrangement){.handler = make_calls, .flags = SA_ONSTACK});
}

static void below(void)
{
	arrange((struct arrangement){.handler = make_calls, .flags = SA_ONSTACK, .stack_is_below = 1});
}

static void unused_stack(void)
{
	arrange((struct arrangement){.handler = make_calls, .flags = SA_RESTART});
}

static void ignored(void)
{
	arrange((struct arrangement){.handler = SIG_IGN, .flags = SA_ONSTACK});
}

static void by_default(void)
{
	arrange((struct arrangement){.handler = SIG_DFL, .flags = SA_ONSTACK});
}

static void *wait_at_gate(void *unused)
{
	use_signal_stack();
	pthread_mutex_lock(&gate);
	pthread_mutex_unlock(&gate);
	return unused;
}

/* As a sampling profiler does: the first signal's handler makes calls above a thread that waits inside a call. */
static void interrupt(void)
{
	int number = atoi(signals[0]);

	workload_ready();
	sigaction(number, &(struct sigaction){.sa_handler = make_calls, .sa_flags = SA_ONSTACK | SA_RESTART}, NULL);
	pthread_mutex_lock(&gate);
	pthread_t thread = start_thread(wait_at_gate);

	while (*(volatile int *)&gate != 2) /* locked, with a waiter */
		usleep(100);
	for (int i = 0; i < MARKED_ROUNDS; i++) {
		pthread_kill(thread, number);
		while (handled == i)
			usleep(100);
	}
	pthread_mutex_unlock(&gate);
	pthread_join(thread, NULL);
	say("diverted=%d", calls_are_diverted());
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	signals = argv + 2;
	return run_mode((const struct mode[]){{"unsafe", unsafe},
					      {"above", above},
					      {"below", below},
					      {"unused-stack", unused_stack},
					      {"ignored", ignored},
					      {"default", by_default},
					      {"interrupt", interrupt},
					      {0}},
			argc, argv);
}

/* signal_handlers MODE: signal handlers that do not simply return to the library call that they have interrupted.
 * Each mode is correct untraced, and prints what it saw. */
#include <execinfo.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <ucontext.h>

#include "tests/workloads/marked.h"

#define THREADS 5
#define STACK_BYTES (256 << 10)

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
/* The header promises that it does not throw, and the compiler would leave out the cleanup. */
static int (*volatile lock)(pthread_mutex_t *) = pthread_mutex_lock;
static sigjmp_buf landing;
static int destroyed, escaped, whole_backtraces;
static void *threads_caller;

struct counts_destruction {
	~counts_destruction()
	{
		destroyed++;
	}
};

static void *wait_at_gate(void *)
{
	counts_destruction local;

	threads_caller = __builtin_return_address(0);
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	try {
		if (sigsetjmp(landing, 1) == 0)
			lock(&gate);
	} catch (int) {
	}
	return &gate;
}

/* Interrupts one thread after another while it waits for the gate. Without a handler, it cancels them. */
static void interrupt_waits(void (*handler)(int))
{
	pthread_t thread;
	void *result;

	signal(SIGUSR1, handler ? handler : SIG_DFL);
	workload_ready();
	marked_calls(MARKED_ROUNDS);
	for (int i = 0; i < THREADS; i++) {
		pthread_mutex_lock(&gate);
		pthread_create(&thread, NULL, wait_at_gate, NULL);
		while (*(volatile int *)&gate != 2) /* locked, with a waiter */
			usleep(100);
		if (handler)
			pthread_kill(thread, SIGUSR1);
		else
			pthread_cancel(thread);
		pthread_join(thread, &result);
		escaped += result == &gate;
		pthread_mutex_unlock(&gate);
	}
	say("gate=%p\nthreads=%d\ndestroyed=%d\nescaped=%d\nwhole_backtraces=%d", (void *)&gate, THREADS, destroyed,
	    escaped, whole_backtraces);
}

static void end_thread(int)
{
	pthread_exit(NULL);
}

static void throw_number(int number)
{
	throw number;
}

static void jump_out(int)
{
	siglongjmp(landing, 1);
}

static void take_backtrace(int)
{
	void *frames[64];
	int count = backtrace(frames, 64);

	for (int i = 0; i < count; i++)
		whole_backtraces += frames[i] == threads_caller;
	siglongjmp(landing, 1);
}

static struct green_thread {
	ucontext_t context;
	pthread_mutex_t mutex;
	long rounds;
	alignas(64) char stack[STACK_BYTES];
} greens[2];
static ucontext_t scheduler;
static volatile int running, switches_left;

static void preempt(int)
{
	int from = running;

	if (switches_left == 0)
		return;
	switches_left = switches_left - 1;
	running = !from;
	swapcontext(&greens[from].context, &greens[!from].context);
}

static void mask_timer(int how)
{
	sigset_t timer;

	sigemptyset(&timer);
	sigaddset(&timer, SIGALRM);
	sigprocmask(how, &timer, NULL);
}

static void lock_until_done(int index)
{
	green_thread *self = &greens[index];

	mask_timer(SIG_UNBLOCK);
	do {
		pthread_mutex_lock(&self->mutex);
		pthread_mutex_unlock(&self->mutex);
		self->rounds++;
	} while (switches_left > 0);
	mask_timer(SIG_BLOCK);
}

/* Two green threads take locks of their own without a pause, so most switches come in the middle of a call. */
static void switch_by_timer(long period_us, int switches)
{
	struct itimerval timer = {};

	workload_ready();
	marked_calls(MARKED_ROUNDS);
	mask_timer(SIG_BLOCK);
	signal(SIGALRM, preempt);
	for (int i = 0; i < 2; i++) {
		getcontext(&greens[i].context);
		greens[i].context.uc_stack.ss_sp = greens[i].stack;
		greens[i].context.uc_stack.ss_size = STACK_BYTES;
		greens[i].context.uc_link = &scheduler;
		makecontext(&greens[i].context, (void (*)())lock_until_done, 1, i);
	}
	switches_left = switches;
	timer.it_value.tv_usec = timer.it_interval.tv_usec = period_us;
	setitimer(ITIMER_REAL, &timer, NULL);
	swapcontext(&scheduler, &greens[0].context);
	swapcontext(&scheduler, &greens[!running].context);
	for (int i = 0; i < 2; i++)
		say("green_mutex_%d=%p\ngreen_rounds_%d=%ld", i, (void *)&greens[i].mutex, i, greens[i].rounds);
}

int main(int argc, char **argv)
{
	static const mode modes[] = {
		{"exit", [] { interrupt_waits(end_thread); }},
		{"cancel", [] { interrupt_waits(NULL); }},
		{"throw", [] { interrupt_waits(throw_number); }},
		{"jump", [] { interrupt_waits(jump_out); }},
		{"backtrace", [] { interrupt_waits(take_backtrace); }},
		{"switch-100hz", [] { switch_by_timer(10000, 20); }},
		{"switch-1khz", [] { switch_by_timer(1000, 200); }},
		{},
	};
	void *frame;

	backtrace(&frame, 1); /* loads the unwinder, which a handler must not have to do */
	return run_mode(modes, argc, argv);
}

/* odd_lives MODE [COUNT]: threads and processes that begin and end in awkward ways, or in great numbers. */
#include <sys/wait.h>

#include "tests/workloads/marked.h"

static pthread_t main_thread;
static long count;

static void plain(void)
{
	workload_ready();
	marked_calls(count ?: MARKED_ROUNDS);
}

static void *finish(void *previous)
{
	pthread_join((pthread_t)previous, NULL);
	workload_pause("last thread");
	marked_calls(MARKED_ROUNDS);
	exit(0);
}

static void *outlive_main(void *word)
{
	pthread_t last;

	pthread_join(main_thread, NULL);
	workload_pause(word);
	marked_calls(MARKED_ROUNDS);
	pthread_create(&last, NULL, finish, (void *)pthread_self());
	return NULL;
}

static void leave_main(char *word)
{
	pthread_t thread;

	main_thread = pthread_self();
	pthread_create(&thread, NULL, outlive_main, word);
	pthread_exit(NULL);
}

static void main_exits_first(void)
{
	leave_main("ready");
}

static void main_exits_later(void)
{
	workload_ready();
	leave_main("main has gone");
}

static void *call_exec(void *unused)
{
	say("caller=%d", workload_tid());
	execl("/proc/self/exe", "odd_lives", "after-exec", NULL);
	return unused;
}

static void thread_execs(void)
{
	pthread_t thread;

	workload_ready();
	pthread_create(&thread, NULL, call_exec, NULL);
	pthread_join(thread, NULL);
	abort();
}

static void execs_shell(void)
{
	workload_ready();
	execl("/bin/sh", "sh", NULL);
}

static void after_exec(void)
{
	workload_pause("after exec");
	marked_calls(MARKED_ROUNDS);
}

/* Whether a breakpoint is in this process's malloc, at its first or second instruction. */
static int has_breakpoint(void *function)
{
	const volatile unsigned char *code = function;

	for (int i = 0; i <= 4; i++) /* the first is a push or endbr64 */
		if (code[i] == 0xcc)
			return 1;
	return 0;
}

static void child_sheds_breakpoints(void)
{
	void *function = (void *)malloc;

	workload_ready();
	say("probed=%d", has_breakpoint(function));
	if (fork() == 0) {
		while (has_breakpoint(function))
			marked_calls(1);
		_exit(0);
	}
	wait(NULL);
	marked_calls(MARKED_ROUNDS);
}

static pthread_barrier_t all_started;

static void *one_of_many(void *unused)
{
	pthread_barrier_wait(&all_started);
	marked_calls(1);
	return unused;
}

/* Half of them are there before the test attaches. */
static void many_threads(void)
{
	static pthread_t threads[10000];
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 65536);
	pthread_barrier_init(&all_started, NULL, count + 1);
	for (long i = 0; i < count; i++) {
		if (i == count / 2)
			workload_ready();
		if (pthread_create(&threads[i], &attributes, one_of_many, NULL) != 0)
			abort();
	}
	pthread_barrier_wait(&all_started);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void many_children(void)
{
	workload_ready();
	uint64_t start_ns = workload_now_ns();

	for (long i = 0; i < count; i++) {
		if (fork() == 0) {
			marked_calls(1);
			syscall(SYS_getpgid, MARKED_SIZE);
			_exit(7);
		}
		wait(NULL);
	}
	say("per_second=%.0f", count * 1e9 / (workload_now_ns() - start_ns));
}

static void *make_calls(void *unused)
{
	marked_calls(count);
	return unused;
}

static void crowd(void)
{
	pthread_t threads[8];

	workload_ready();
	for (int i = 0; i < 8; i++)
		pthread_create(&threads[i], NULL, make_calls, NULL);
	for (int i = 0; i < 8; i++)
		pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
	count = workload_number(argc, argv, 2, 0);
	return run_mode((const struct mode[]){{"plain", plain},
					      {"main-exits-first", main_exits_first},
					      {"main-exits-later", main_exits_later},
					      {"thread-execs", thread_execs},
					      {"execs-shell", execs_shell},
					      {"after-exec", after_exec},
					      {"child-sheds-breakpoints", child_sheds_breakpoints},
					      {"many-threads", many_threads},
					      {"many-children", many_children},
					      {"crowd", crowd},
					      {0}},
			argc, argv);
}

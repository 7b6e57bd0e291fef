/* With default settings, a signal handler may do anything in the middle of a recorded call. */
#include "tests/harness/marked.h"

#define HANDLERS(mode) ARGV(WORKLOAD("signal_handlers"), mode)

typedef void check_fn(const char *capture, const struct process *workload);

/* Launched and attached, with no setting and with `auto`. The marked calls show that both zones were recording. */
static void record_each_way(const char *const *command, check_fn *check_run)
{
	static unsigned captures;

	for (int way = 0; way < 4; way++) {
		const char *const *setting = way & 1 ? ARGV("--return-probes", "auto") : NULL;
		const char *capture = fmt("capture%u", captures++);
		struct process *workload = way & 2 ? record_attached(capture, argv_join(USUAL_ZONES, setting), command)
						   : record_launched(capture, setting, command);

		assert_marked_calls(capture, workload, MARKED_ROUNDS);
		check_run(capture, workload);
	}
}

static void check_destructors(const char *capture, const struct process *workload)
{
	uint64_t threads = truth(workload, "threads"), gate = truth(workload, "gate");

	assert_int_equal(truth(workload, "destroyed"), threads);
	/* The main thread's locks end, and those that were interrupted do not. */
	assert_int_equal(count_with_arg(capture, BEFORE_PTHREAD_MUTEX_LOCK, mutex, gate), 2 * threads);
	assert_int_equal(count_with_arg(capture, AFTER_PTHREAD_MUTEX_LOCK, mutex, gate), threads);
}

static void check_escapes(const char *capture, const struct process *workload)
{
	check_destructors(capture, workload);
	assert_int_equal(truth(workload, "escaped"), truth(workload, "threads"));
}

static void check_backtraces(const char *capture, const struct process *workload)
{
	check_escapes(capture, workload);
	assert_int_equal(truth(workload, "whole_backtraces"), truth(workload, "threads"));
}

static void check_green_threads(const char *capture, const struct process *workload)
{
	for (int i = 0; i < 2; i++) {
		uint64_t mutex = truth(workload, fmt("green_mutex_%d", i));
		uint64_t rounds = truth(workload, fmt("green_rounds_%d", i));

		assert_int_equal(count_with_arg(capture, BEFORE_PTHREAD_MUTEX_LOCK, mutex, mutex), rounds);
		assert_int_equal(count_with_arg(capture, BEFORE_PTHREAD_MUTEX_UNLOCK, mutex, mutex), rounds);
	}
}

static void check_not_diverted(const char *capture, const struct process *workload)
{
	assert_false(truth(workload, "diverted"));
}

static void handler_ends_its_thread(void **state)
{
	record_each_way(HANDLERS("exit"), check_destructors);
}

static void thread_is_cancelled_asynchronously(void **state)
{
	record_each_way(HANDLERS("cancel"), check_destructors);
}

static void handler_throws(void **state)
{
	record_each_way(HANDLERS("throw"), check_escapes);
}

static void handler_jumps_out(void **state)
{
	record_each_way(HANDLERS("jump"), check_escapes);
}

static void handler_takes_a_backtrace(void **state)
{
	record_each_way(HANDLERS("backtrace"), check_backtraces);
}

static void contexts_switch_at_100_hz(void **state)
{
	record_each_way(HANDLERS("switch-100hz"), check_green_threads);
}

static void contexts_switch_at_1_khz(void **state)
{
	record_each_way(HANDLERS("switch-1khz"), check_green_threads);
}

/* Those of interpreters, of Go's preemption, of profilers and of asynchronous I/O, and the first real-time one. */
static void handler_makes_calls_on_its_own_stack(void **state)
{
	for (const char *const *number = ARGV("2", "23", "27", "29", "34"); *number; number++)
		record_each_way(ARGV(WORKLOAD("signal_stacks"), "interrupt", *number), check_not_diverted);
}

LIVE_MAIN(LIVE_TEST(handler_ends_its_thread), LIVE_TEST(thread_is_cancelled_asynchronously), LIVE_TEST(handler_throws),
	  LIVE_TEST(handler_jumps_out), LIVE_TEST(handler_takes_a_backtrace), LIVE_TEST(contexts_switch_at_100_hz),
	  LIVE_TEST(contexts_switch_at_1_khz), LIVE_TEST(handler_makes_calls_on_its_own_stack))

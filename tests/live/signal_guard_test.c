/* The guard of --return-probes on gives them up for a handler on a stack above its thread's, and for nothing else. */
#include "tests/harness/marked.h"

#define SETTINGS ARGV("--zones", "pthread,heap", "--return-probes", "on")
#define LAST_SIGNAL 64
#define AT_ONCE 4

/* Faults, the two that cannot be handled, and the one that glibc handles on the signal stack in every program. */
static bool is_exempt(int number)
{
	static const char exempt[] = {SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGKILL, SIGSTOP, 33};

	return memchr(exempt, number, sizeof(exempt));
}

static const char *const *command_for(const char *mode, int number)
{
	return argv_join(ARGV(WORKLOAD("signal_stacks"), mode), ARGV(fmt("%d", number)));
}

static void check_guard(const char *capture, const struct process *workload, bool has_tripped)
{
	assert_marked_calls(capture, workload, MARKED_ROUNDS);
	check(truth(workload, "diverted") == !has_tripped, "return probes were %s in %s",
	      has_tripped ? "kept" : "not used", capture);
	assert_int_equal(count_so_far(capture, EV_NOTE, "return probes are off") > 0, has_tripped);
}

/* The guard trips once, so each signal needs a capture. */
static void check_launched(const int *numbers, size_t count)
{
	struct process *recorders[AT_ONCE];

	require_bpf();
	for (size_t first = 0; first < count; first += AT_ONCE) {
		size_t batch = MIN(count - first, AT_ONCE);

		for (size_t i = 0; i < batch; i++) {
			const char *const *record = argv_join(
				ARGV(TRACECTL, "record", "-o", fmt("signal%d", numbers[first + i])), SETTINGS);

			recorders[i] = spawn(
				argv_join(record, argv_join(ARGV("--"), command_for("unsafe", numbers[first + i]))));
			workload_go(recorders[i]);
		}
		for (size_t i = 0; i < batch; i++)
			check_guard(fmt("signal%d", numbers[first + i]), process_wait_ok(recorders[i]), true);
	}
}

static void each_signal_that_is_not_exempt_trips_it(void **state)
{
	int numbers[LAST_SIGNAL];
	size_t count = 0;

	for (int number = 1; number <= LAST_SIGNAL; number++)
		if (!is_exempt(number))
			numbers[count++] = number;
	assert_int_equal(count, 55);
	check_launched(numbers, count);
}

/* By both of the programs that look: the one at a call, and the one that visits a running thread. */
static void first_and_last_signal_trip_it(void **state)
{
	check_launched((const int[]){1}, 1);
	check_guard("attached", record_attached("attached", SETTINGS, command_for("unsafe", LAST_SIGNAL)), true);
}

static void check_quiet(const char *mode, bool only_exempt)
{
	const char *const *command = argv_join(ARGV(WORKLOAD("signal_stacks")), ARGV(mode));

	for (int number = 1; number <= LAST_SIGNAL; number++)
		if (!only_exempt || is_exempt(number))
			command = argv_join(command, ARGV(fmt("%d", number)));
	check_guard("launched", record_launched("launched", SETTINGS, command), false);
	check_guard("attached", record_attached("attached", SETTINGS, command), false);
}

static void exempt_signals_leave_it_quiet(void **state)
{
	check_quiet("above", true);
}

static void stack_below_the_threads_leaves_it_quiet(void **state)
{
	check_quiet("below", false);
}

static void handlers_without_onstack_leave_it_quiet(void **state)
{
	check_quiet("unused-stack", false);
}

static void ignored_signals_leave_it_quiet(void **state)
{
	check_quiet("ignored", false);
}

static void default_actions_leave_it_quiet(void **state)
{
	check_quiet("default", false);
}

LIVE_MAIN(LIVE_TEST(each_signal_that_is_not_exempt_trips_it), LIVE_TEST(first_and_last_signal_trip_it),
	  LIVE_TEST(exempt_signals_leave_it_quiet), LIVE_TEST(stack_below_the_threads_leaves_it_quiet),
	  LIVE_TEST(handlers_without_onstack_leave_it_quiet), LIVE_TEST(ignored_signals_leave_it_quiet),
	  LIVE_TEST(default_actions_leave_it_quiet))

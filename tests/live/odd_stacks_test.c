/* Programs that switch, leave or police their stacks run as they do untraced, and their calls are exact. */
#include "tests/harness/marked.h"

#define ODD(mode) ARGV(WORKLOAD("odd_stacks"), mode)
#define RETURN_PROBES ARGV("--zones", "sched,lockwait,syscall,pthread,heap", "--return-probes", "on")

static void coroutines_switch_inside_a_probed_function(void **state)
{
	struct process *workload =
		record_launched("capture", ARGV("--function", "hop_over", "--return-probes", "on"), ODD("coroutines"));

	assert_int_equal(assert_marked_calls("capture", workload, MARKED_ROUNDS)->counts[EV_FUNCTION_ENTRY],
			 MARKED_ROUNDS);
}

static void own_mutex_lock_ends_in_a_jump_to_trylock(void **state)
{
	assert_marked_calls("capture", record_launched("capture", NULL, ARGV(WORKLOAD("fibre_locks"), "0")),
			    MARKED_ROUNDS);
}

static void fibres_switch_inside_their_own_mutex_lock(void **state)
{
	uint64_t mutex = truth(record_launched("capture", NULL, ARGV(WORKLOAD("fibre_locks"), "1")), "mutex");

	assert_marked_blocks("capture", MARKED_ROUNDS);
	assert_int_equal(count_with_arg("capture", BEFORE_PTHREAD_MUTEX_LOCK, mutex, mutex), MARKED_ROUNDS);
	assert_int_equal(count_with_arg("capture", AFTER_PTHREAD_MUTEX_UNLOCK, mutex, mutex), MARKED_ROUNDS);
}

static void longjmp_leaves_calls_unfinished(void **state)
{
	assert_marked_calls("capture", record_launched("capture", RETURN_PROBES, ODD("jumps")), MARKED_ROUNDS);
	assert_int_equal(count_with_arg("capture", BEFORE_PTHREAD_MUTEX_TRYLOCK, mutex, 64), MARKED_ROUNDS);
	assert_int_equal(count_with_arg("capture", AFTER_PTHREAD_MUTEX_TRYLOCK, mutex, 64), 0);
	tracectl_ok("report", "locks", "capture");
}

static void signal_stack_from_before_the_attach(void **state)
{
	assert_marked_calls("capture", record_attached("capture", RETURN_PROBES, ODD("signal-stack-first")),
			    MARKED_ROUNDS);
}

static void signal_stack_made_during_the_capture(void **state)
{
	struct process *workload = workload_start(ODD("signal-stack-later"));

	attach("capture", RETURN_PROBES, workload->pid);
	workload_go(workload);
	wait_for_entry("capture", EV_NOTE, "return probes are off");
	process_wait_ok(workload);
	detach("capture");
	assert_marked_calls("capture", workload, MARKED_ROUNDS);
	assert_int_equal(count_with_arg("capture", AFTER_PTHREAD_MUTEX_LOCK, mutex, truth(workload, "gate")), 2);
}

static void signal_stack_used_at_once(void **state)
{
	assert_marked_calls("launched", record_launched("launched", NULL, ODD("signal-stack-later")), MARKED_ROUNDS);
	assert_marked_calls("attached", record_attached("attached", USUAL_ZONES, ODD("signal-stack-later")),
			    MARKED_ROUNDS);
}

static void without_return_probes_a_handler_may_do_anything(void **state)
{
	struct process *workload =
		record_launched("capture", ARGV("--return-probes", "off"), ODD("signal-stack-later"));

	assert_lacks(tracectl_ok("dump", "capture", "--type", "NOTE")->out, "return probes are off");
	assert_marked_calls("capture", workload, MARKED_ROUNDS);
}

static void return_probes_of_another_capture_do_no_harm(void **state)
{
	attach("other", RETURN_PROBES, workload_start(ODD("jumps"))->pid);
	assert_marked_calls("capture", record_launched("capture", NULL, ODD("signal-stack-later")), MARKED_ROUNDS);
}

static void calls_stay_exact_while_return_probes_are_replaced(void **state)
{
	struct process *workload = workload_start(ODD("signal-stack-amid-calls"));

	attach("capture", ARGV("--zones", "pthread,heap", "--return-probes", "on", "--stacks", "none"), workload->pid);
	workload_go(workload);
	wait_for_entry("capture", EV_NOTE, "return probes are off");
	process_wait_ok(workload);
	detach("capture");
	assert_marked_calls("capture", workload, truth(workload, "rounds"));
}

static void seccomp_allow_list_made_during_the_capture(void **state)
{
	assert_marked_calls("capture", record_attached("capture", RETURN_PROBES, ODD("seccomp")), MARKED_ROUNDS);
}

static void thousands_of_stacks_stay_apart(void **state)
{
	unsigned path = 4096;
	struct reader *reader;

	record_launched("capture", ARGV("--zones", "heap", "--return-probes", "on"), ODD("many-stacks"));
	assert_marked_blocks("capture", 4096);
	ENTRY_FOREACH(entry, reader = capture_open("capture")) {
		if (entry->type != EV_AFTER_MALLOC || entry->as.AFTER_MALLOC.size != MARKED_SIZE)
			continue;
		const char *stack = entry_stack(reader, entry), *at = stack;
		unsigned spelled = 1;

		for (; starts_with(at, "left") || starts_with(at, "right"); at = strchr(at, '<') + 2)
			spelled = 2 * spelled + (*at == 'r');
		check(spelled == path++ && strstr(at, "main"), "call %u has the stack %s", path - 1, stack);
	}
}

LIVE_MAIN(LIVE_TEST(coroutines_switch_inside_a_probed_function), LIVE_TEST(fibres_switch_inside_their_own_mutex_lock),
	  LIVE_TEST(own_mutex_lock_ends_in_a_jump_to_trylock), LIVE_TEST(longjmp_leaves_calls_unfinished),
	  LIVE_TEST(signal_stack_from_before_the_attach), LIVE_TEST(signal_stack_made_during_the_capture),
	  LIVE_TEST(signal_stack_used_at_once), LIVE_TEST(without_return_probes_a_handler_may_do_anything),
	  LIVE_TEST(return_probes_of_another_capture_do_no_harm),
	  LIVE_TEST(calls_stay_exact_while_return_probes_are_replaced),
	  LIVE_TEST(seccomp_allow_list_made_during_the_capture), LIVE_TEST(thousands_of_stacks_stay_apart))

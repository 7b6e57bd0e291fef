/* The attach state machine: notices in, decisions out. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "daemon/worker/attach/policy.h"

#define PID 10
#define HEAP ZONE_BIT(ZONE_HEAP)

static struct policy policy;
static uint64_t now_ns;
static uint32_t zones;

static int set_up(void **state)
{
	policy = policy_new(false);
	now_ns = 10 * NS_PER_SEC;
	zones = HEAP;
	return 0;
}

static int tear_down(void **state)
{
	MAP_FOREACH(struct probed_process, process, &policy.processes)
		vec_free(&process->attachments);
	policy_free(&policy);
	return 0;
}

/* Returns the steps that cannot wait. */
static unsigned notify(struct record head, union record_args args)
{
	record_list list = {};
	unsigned steps = 0;

	head.time_ns = now_ns;
	record_add(&list, &head, &args, NULL);
	RECORD_FOREACH(record, &list)
		if (policy_heeds(record))
			steps = policy_notice(&policy, record, now_ns).steps;
	vec_free(&list);
	return steps;
}

/* `member` is that of union record_args. */
#define NOTIFY(record_type, process, thread, member, ...)                                                            \
	notify(                                                                                                      \
		(struct record){                                                                                     \
			.type = (record_type), .pid = (process), .tid = (thread), .args = RECORD_ARG_COUNT(member)}, \
		(union record_args){.member = {__VA_ARGS__}})

static unsigned forks(pid_t pid)
{
	return NOTIFY(RECORD_THREAD, pid, pid, thread, .origin = ORIGIN_FORK);
}

static void ends(pid_t pid)
{
	NOTIFY(RECORD_THREAD_EXIT, pid, pid, exit, .is_last = true);
}

static unsigned advise(enum advice kind)
{
	return notify((struct record){.type = RECORD_ADVICE, .pid = PID, .args = 1},
		      (union record_args){.advice.kind = kind});
}

/* Ends the batch, and returns what it decided for the process. */
static struct decision batch(pid_t pid)
{
	struct decision found = {};

	MAP_FOREACH(struct need, need, &policy.needs) {
		struct decision served = policy_serve(&policy, need, zones, now_ns);
		struct decision finished = policy_finish(&policy, need);

		if (served.pid == pid) {
			found = served.steps ? served : finished;
			found.steps |= finished.steps;
		}
	}
	map_free(&policy.needs);
	return found;
}

static struct decision deferred(bool reports_images)
{
	return policy_take_deferred(policy_process(&policy, PID), reports_images);
}

static void end_many(unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		ends(1000 + i);
	batch(0);
}

static void fork_exec_and_maps_make_one_look_from_the_first_of_them(void **state)
{
	uint64_t forked_ns = now_ns;

	assert_int_equal(forks(PID), 0);
	now_ns++;
	assert_int_equal(NOTIFY(EV_PROCESS_EXEC, PID, PID, exec, .old_tid = PID), STEP_CHECK_LEADER);
	NOTIFY(RECORD_MAP, PID, PID, map, .start = 0x1000);
	assert_int_equal(policy.needs.count, 1);
	struct decision decision = batch(PID);

	assert_int_equal(decision.steps, STEP_SYNC);
	assert_int_equal(decision.reason.since_ns, forked_ns);
	assert_true(decision.reason.all_images);
}

static void only_a_new_process_is_probed_and_only_a_joined_one_adopted(void **state)
{
	static const unsigned steps[] = {
		[ORIGIN_FORK] = STEP_SYNC, [ORIGIN_JOINED] = STEP_ADOPT | STEP_SYNC | STEP_SNAPSHOT};

	for (unsigned origin = 0; origin < ARRAY_SIZE(steps); origin++) {
		NOTIFY(RECORD_THREAD, PID, PID, thread, .origin = origin);
		struct decision decision = batch(PID);

		assert_int_equal(decision.steps, steps[origin]);
		assert_int_equal(decision.reason.all_images, origin == ORIGIN_JOINED);
	}
}

static void what_the_launcher_holds_is_left_to_it(void **state)
{
	static const unsigned types[] = {RECORD_THREAD, EV_PROCESS_EXEC, RECORD_MAP};

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct record head = {.type = types[i], .pid = PID, .args = RECORD_ARG_COUNT(thread)};
		union record_args args = {.thread.origin = ORIGIN_FORK};

		notify(head, args);
		assert_int_equal(batch(PID).steps, STEP_SYNC);
		head.marks = RECORD_HELD;
		notify(head, args);
		assert_int_equal(batch(PID).steps, 0);
	}
}

static void a_child_is_starting_up_for_as_long_as_its_parent(void **state)
{
	policy_process(&policy, PID)->own_code_due_ns = now_ns + 1;
	NOTIFY(RECORD_THREAD, PID + 1, PID + 1, thread, .origin = ORIGIN_FORK, .parent_pid = PID);
	assert_int_equal(policy_process(&policy, PID + 1)->own_code_due_ns, now_ns + 1);
	now_ns++;
	NOTIFY(RECORD_THREAD, PID + 2, PID + 2, thread, .origin = ORIGIN_FORK, .parent_pid = PID);
	assert_int_equal(policy_process(&policy, PID + 2)->own_code_due_ns, 0);
}

static void dlopen_is_probed_at_once(void **state)
{
	NOTIFY(RECORD_MAP, PID, PID + 1, map, .start = 0x1000);
	struct decision decision = batch(PID);

	assert_int_equal(decision.steps, STEP_SYNC);
	assert_false(decision.reason.all_images || decision.reason.may_have_unmapped);
	advise(ADVICE_MISSED_CODE);
	decision = batch(PID);
	assert_int_equal(decision.steps, STEP_SYNC);
	assert_true(decision.reason.all_images && decision.reason.may_have_unmapped);
}

static void probes_move_only_if_the_program_outlives_their_anchor(void **state)
{
	struct probed_process *process = policy_process(&policy, PID);

	process->anchor = 12;
	process->former_anchor = 11;
	for (pid_t tid = PID; tid < 14; tid++) {
		for (unsigned ends_all = 0; ends_all < 2; ends_all++) {
			NOTIFY(RECORD_THREAD_EXIT, PID, tid, exit, .ends_all = ends_all);
			assert_int_equal(batch(PID).steps, (tid == 11 || tid == 12) && !ends_all ? STEP_SYNC : 0);
		}
	}
}

static void a_process_that_ends_within_a_batch_still_gets_its_gap(void **state)
{
	forks(PID);
	ends(PID);
	assert_int_equal(batch(PID).steps, STEP_SYNC | STEP_FORGET);
}

static void a_reused_id_is_forgotten_before_the_new_process_is_probed(void **state)
{
	policy_process(&policy, PID);
	ends(PID);
	assert_int_equal(forks(PID), STEP_FORGET);
	assert_int_equal(batch(PID).steps, STEP_SYNC);
}

static void a_storm_begins_at_its_count_of_ends(void **state)
{
	for (unsigned count = 0; count <= 2 * STORM_ENDS; count++) {
		forks(PID);
		assert_int_equal(batch(PID).steps, count < STORM_ENDS ? STEP_SYNC : 0);
		end_many(1);
	}
}

static void a_storm_is_soon_over_however_large(void **state)
{
	end_many(5000);
	now_ns += STORM_ENDS * STORM_END_NS;
	forks(PID);
	assert_int_equal(batch(PID).steps, 0);
	now_ns++;
	forks(PID + 1);
	assert_int_equal(batch(PID + 1).steps, STEP_SYNC);
}

static void a_process_that_outlasts_the_deferral_is_probed_once(void **state)
{
	end_many(STORM_ENDS);
	forks(PID);
	batch(PID);
	assert_int_equal(policy.due_ns, now_ns + POLICY_DEFER_NS);
	struct decision decision = deferred(true);

	assert_int_equal(decision.steps, STEP_SYNC);
	assert_int_equal(decision.reason.since_ns, now_ns);
	assert_int_equal(deferred(true).steps, 0);
}

static void a_deferred_process_that_ends_gets_a_gap_from_its_birth(void **state)
{
	uint64_t born_ns = now_ns;

	end_many(STORM_ENDS);
	forks(PID);
	batch(PID);
	now_ns += NS_PER_MS;
	ends(PID);
	struct decision decision = batch(PID);

	assert_int_equal(decision.steps, STEP_SYNC | STEP_FORGET);
	assert_int_equal(decision.reason.since_ns, born_ns);
}

static void a_storm_defers_only_first_uprobes_of_one_process(void **state)
{
	end_many(STORM_ENDS);
	for (unsigned bits = 0; bits < 16; bits++) {
		pid_t pid = PID + bits;

		policy.whole_system = bits & 1;
		zones = bits & 2 ? ZONE_BIT(ZONE_SYSCALL) : HEAP;
		policy_process(&policy, pid)->seen = bits & 4;
		if (bits & 8)
			policy_note_attachment(policy_process(&policy, pid), (struct attachment){}, 0);
		NOTIFY(RECORD_MAP, pid, pid, map, .start = 0x1000);
		assert_int_equal(batch(pid).steps, bits ? STEP_SYNC : 0);
	}
}

static void frequent_advice_is_deferred_and_followed_once(void **state)
{
	uint64_t first_ns = now_ns;

	policy_process(&policy, PID);
	for (int i = 0; i < 3; i++, now_ns += NS_PER_MS)
		assert_int_equal(advise(ADVICE_NEW_CODE) | advise(ADVICE_STRAY_CHILD) | advise(ADVICE_MISSED_NAME), 0);
	assert_int_equal(batch(PID).steps, 0);
	assert_int_equal(policy.due_ns, first_ns + POLICY_DEFER_NS);
	struct decision decision = deferred(false);

	assert_int_equal(decision.steps, STEP_SYNC | STEP_SWEEP | STEP_READ_NAMES);
	assert_int_equal(decision.reason.since_ns, first_ns);
	assert_true(decision.reason.all_images && decision.reason.may_have_unmapped);
	assert_false(policy_end_deferred(&policy, now_ns));
	assert_int_equal(policy.due_ns, 0);
}

static void a_signal_stack_is_never_deferred(void **state)
{
	assert_int_equal(advise(ADVICE_SIGNAL_STACK), STEP_CHECK_SIGNAL_STACKS);
}

static void looks_at_all_threads_are_spaced_and_never_dropped(void **state)
{
	advise(ADVICE_LOOK_AGAIN);
	assert_true(policy_end_deferred(&policy, now_ns));
	advise(ADVICE_LOOK_AGAIN);
	assert_false(policy_end_deferred(&policy, now_ns + POLICY_LOOK_PERIOD_NS - 1));
	assert_int_not_equal(policy.due_ns, 0);
	assert_true(policy_end_deferred(&policy, now_ns + POLICY_LOOK_PERIOD_NS));
	assert_false(policy_end_deferred(&policy, now_ns + 2 * POLICY_LOOK_PERIOD_NS));
}

static void only_uprobes_that_come_back_wait_for_their_old_links(void **state)
{
	for (unsigned zone = 0; zone < ZONE_COUNT; zone++) {
		struct zone_change on = policy_change_zones(&policy, 0, ZONE_BIT(zone));
		struct zone_change off = policy_change_zones(&policy, ZONE_BIT(zone), 0);
		struct zone_change again = policy_change_zones(&policy, 0, ZONE_BIT(zone));

		assert_true(on.added == ZONE_BIT(zone) && !on.removed && !on.waits);
		assert_true(off.removed == ZONE_BIT(zone) && !off.added && !off.waits);
		assert_int_equal(again.waits, (ZONE_BIT(zone) & ZONES_UPROBE) != 0);
	}
}

static void a_refusal_is_final_but_a_lost_thread_is_not(void **state)
{
	struct probed_process *process = policy_process(&policy, PID);
	const struct mapped_file file = {.id = 1}, other = {.id = 2};

	assert_int_equal(policy_judge_file(process, &file, ZONE_HEAP, 0), FILE_HAS_NO_SITES);
	policy_note_attachment(process, (struct attachment){.file = &file, .zone = ZONE_HEAP}, -ESRCH);
	assert_int_equal(policy_judge_file(process, &file, ZONE_HEAP, 1), FILE_TO_PROBE);
	policy_note_attachment(process, (struct attachment){.file = &file, .zone = ZONE_HEAP}, -EPERM);
	assert_int_equal(policy_judge_file(process, &file, ZONE_HEAP, 1), FILE_WAS_REFUSED);
	assert_int_equal(policy_judge_file(process, &other, ZONE_HEAP, 1), FILE_TO_PROBE);
	assert_int_equal(policy_judge_file(process, &file, ZONE_PTHREAD, 1), FILE_TO_PROBE);
	policy_note_attachment(process, (struct attachment){.file = &file, .zone = ZONE_PTHREAD}, 0);
	assert_int_equal(policy_judge_file(process, &file, ZONE_PTHREAD, 1), FILE_IS_PROBED);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(fork_exec_and_maps_make_one_look_from_the_first_of_them),
		TEST(only_a_new_process_is_probed_and_only_a_joined_one_adopted),
		TEST(what_the_launcher_holds_is_left_to_it),
		TEST(a_child_is_starting_up_for_as_long_as_its_parent),
		TEST(dlopen_is_probed_at_once),
		TEST(probes_move_only_if_the_program_outlives_their_anchor),
		TEST(a_process_that_ends_within_a_batch_still_gets_its_gap),
		TEST(a_reused_id_is_forgotten_before_the_new_process_is_probed),
		TEST(a_storm_begins_at_its_count_of_ends),
		TEST(a_storm_is_soon_over_however_large),
		TEST(a_process_that_outlasts_the_deferral_is_probed_once),
		TEST(a_deferred_process_that_ends_gets_a_gap_from_its_birth),
		TEST(a_storm_defers_only_first_uprobes_of_one_process),
		TEST(frequent_advice_is_deferred_and_followed_once),
		TEST(a_signal_stack_is_never_deferred),
		TEST(looks_at_all_threads_are_spaced_and_never_dropped),
		TEST(only_uprobes_that_come_back_wait_for_their_old_links),
		TEST(a_refusal_is_final_but_a_lost_thread_is_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

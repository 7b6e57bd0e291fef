/* The summary's rules for deadlocks, hangs and growth, and which processes it judges. */
#include "tests/unit/diagnosis_fixture.h"

static void a_peer_is_no_part_of_the_target(void **state)
{
	SCENE(1);

	ADD(0, 0, NAMED(SYNC_PROCESS, .pid = STRANGER, .peer_of = PID), TEXT("stranger"));
	ADD(0, STRANGER, NAMED(SYNC_THREAD, .pid = STRANGER, .state = THREAD_RUNNING), TEXT("stranger"));
	run(capture, "serve<main", MS(1));
	begin_pause(capture, PID, (struct pause){.stack = "loop<main", .syscall = EPOLL_WAIT});
	run_in(capture, STRANGER, synthetic_stack(capture, "crunch<main"), LENGTH_NS);
	EXPECT(summary, NULL, NULL);
	assert_number(summary, "time.useful_ns", MS(1));
}

static void only_steady_growth_is_a_finding(void **state)
{
	static const struct {
		uint64_t step_bytes, period;
		const char *cause, *levels;
	} cases[] = {
		{0, 100, NULL, "\nMemory, descriptors and threads are level.\n"},
		{MIB, 7, NULL, "\nMemory rose from"},
		{MIB, 100, "memory", "\nMemory rose from 52 MB to 72 MB. Descriptors and threads are level.\n"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCENE(1);

		for (uint64_t reading = 0; reading < 20; reading++) {
			ADD(now_ns, 0,
			    NAMED(PROCESS_RESOURCES, .pid = PID, .descriptors = 9, .threads = 1,
				  .anonymous = 50 * MIB + reading % cases[i].period * cases[i].step_bytes));
			ADD(now_ns, 0, NAMED(PROCESS_COUNTERS, .pid = PID));
			run(capture, "serve<main", MS(1));
			AWAIT_REQUEST(MS(249));
		}
		EXPECT(summary, cases[i].cause, NULL);
		assert_says(&summary, cases[i].levels);
	}
}

static void a_deadlock_is_the_one_finding_and_sets_the_status(void **state)
{
	SCENE(2);

	block(capture, MS(1), PID, A, LOCK_MUTEX, SECOND);
	block(capture, MS(1), SECOND, B, LOCK_MUTEX, PID);
	capture->end_ns = LENGTH_NS;
	EXPECT(summary, "deadlock", NULL);
	assert_true(summary.deadlocked);
}

static void a_peer_has_findings_of_its_own_only_if_it_is_asked_about(void **state)
{
	for (int hangs = 0; hangs <= 1; hangs++) {
		SCENE(1);

		name_thing(capture, RESOURCE_FILE_LOCK, 0, "/run/other.lock");
		ADD(0, 0, NAMED(SYNC_PROCESS, .pid = STRANGER, .peer_of = PID), TEXT("stranger"));
		ADD(0, STRANGER, NAMED(SYNC_THREAD, .pid = STRANGER, .state = THREAD_RUNNING), TEXT("stranger"));
		run(capture, "serve<main", MS(1));
		begin_pause(capture, PID, (struct pause){.stack = "loop<main", .syscall = EPOLL_WAIT});
		if (hangs)
			begin_pause(capture, STRANGER,
				    (struct pause){.stack = "take<main", .resource = THING, .action = ACTION_LOCK});
		else
			run_in(capture, STRANGER, synthetic_stack(capture, "crunch<main"), LENGTH_NS);
		capture->end_ns = LENGTH_NS + MS(1);
		EXPECT(summary, NULL, NULL);
		ASK(of_peer, summary_report, .filter = {.to_ns = UINT64_MAX, .pids = {(uint32_t[]){STRANGER}, 1}});
		assert_text(of_peer, "rows.0.cause", hangs ? "hang" : "cpu");
	}
}

static void a_hang_on_a_unix_socket_says_that_the_request_is_inferred(void **state)
{
	SCENE(1);

	name_thing(capture, RESOURCE_UNIX, RESOURCE_CONNECTED, "Unix socket to /run/bus");
	run(capture, "main", MS(1));
	begin_pause(capture, PID,
		    (struct pause){.stack = "listen<main",
				   .resource = THING,
				   .action = ACTION_READ,
				   .flags = WAIT_FOR_REPLY | WAIT_INFERRED});
	capture->end_ns = LENGTH_NS;
	EXPECT(summary, "hang", "listen");
	assert_says(&summary, "a wait for events or jobs looks the same");
}

static void the_summary_says_when_no_thread_is_left_to_bring_work(void **state)
{
	for (int is_polling = 0; is_polling <= 1; is_polling++) {
		SCENE(2);

		run(capture, "main", MS(1));
		block(capture, now_ns, SECOND, A, LOCK_SEMAPHORE, 0);
		if (is_polling)
			begin_pause(capture, PID, (struct pause){.stack = "loop<main", .syscall = EPOLL_WAIT});
		else
			block(capture, now_ns, PID, B, LOCK_CONDITION, 0);
		capture->end_ns = LENGTH_NS;
		EXPECT(summary, NULL, NULL);
		assert_int_equal(strstr(summary.text, "every thread was in a long wait") != NULL, !is_polling);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_peer_is_no_part_of_the_target),
		cmocka_unit_test(only_steady_growth_is_a_finding),
		cmocka_unit_test(a_deadlock_is_the_one_finding_and_sets_the_status),
		cmocka_unit_test(a_peer_has_findings_of_its_own_only_if_it_is_asked_about),
		cmocka_unit_test(a_hang_on_a_unix_socket_says_that_the_request_is_inferred),
		cmocka_unit_test(the_summary_says_when_no_thread_is_left_to_bring_work),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

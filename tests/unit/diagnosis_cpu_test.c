/* The summary's rules for hot code, spins, stalls and a shortage of CPU. Each is swept from harmless to harmful. */
#include "tests/unit/diagnosis_fixture.h"

static void one_hot_function_is_a_finding_and_even_work_is_not(void **state)
{
	static const char *const stages[] = {"parse<serve<main", "plan<serve<main", "join<serve<main",
					     "format<serve<main"};

	for (unsigned percent = 0; percent <= 100; percent += 20) {
		SCENE(1);

		for (unsigned i = 0; i < 500; i++)
			run(capture, i % 5 * 20 < percent ? "std::__sort<rank<serve<main" : stages[i % 4], TICK_NS);
		EXPECT(summary, percent >= 60 ? "cpu" : NULL, "rank");
		if (percent >= 60)
			assert_float_equal(json_number_value(at(&summary, "rows.0.share")), percent / 100.0, 0.01);
	}
}

static void a_function_is_hot_together_with_its_helper(void **state)
{
	static const char *const stacks[] = {"match<serve<main", "match_star<match<serve<main", "match<serve<main",
					     "match_star<match<serve<main", "parse<serve<main"};
	SCENE(1);

	for (unsigned i = 0; i < 500; i++)
		run(capture, stacks[i % ARRAY_SIZE(stacks)], TICK_NS);
	EXPECT(summary, "cpu", "match");
}

static void an_operation_far_below_the_loop_is_hot_and_the_dispatcher_is_not(void **state)
{
	static const char *const steps[] = {"fetch", "check", "unpack", "compare"};

	for (int deep = 0; deep <= 1; deep++) {
		SCENE(1);

		for (unsigned i = 0; i < 500; i++) {
			_free_ char *stack = xasprintf("%s<%shandle<serve<main", steps[i % 4],
						       deep ? "scan<count<execute<query<" : "");

			AWAIT_REQUEST(NS_PER_US);
			run(capture, stack, TICK_NS);
		}
		EXPECT(summary, deep ? "cpu" : NULL, "scan");
	}
}

static void sending_and_receiving_is_not_hot_code(void **state)
{
	for (int network = 0; network <= 1; network++) {
		SCENE(1);

		run_in(capture, PID, under_kernel(capture, network ? "tcp_sendmsg" : "vfs_statx", "reply<main"),
		       LENGTH_NS);
		EXPECT(summary, network ? NULL : "cpu", "reply");
	}
}

static void a_function_is_not_hot_in_an_idle_program_or_by_a_few_samples(void **state)
{
	for (int brief = 0; brief <= 1; brief++) {
		SCENE(1);

		while (now_ns < (brief ? MS(150) : LENGTH_NS)) {
			AWAIT_REQUEST(brief ? 0 : MS(37));
			run(capture, "rank<serve<main", TICK_NS);
		}
		EXPECT(summary, NULL, NULL);
	}
}

static void a_spin_has_many_empty_calls_for_each_useful_one(void **state)
{
	for (unsigned empty = 1; empty <= 64; empty *= 4) {
		SCENE(1);
		uint32_t stack = under_kernel(capture, "sock_read_iter", "drain<main");

		for (unsigned i = 0; now_ns < MS(400); i++) {
			ADD(now_ns, PID,
			    NAMED(SYSCALL_EXIT, .number = READ, .result = i % (empty + 1) ? -EAGAIN : 100));
			run_in(capture, PID, stack, 50 * NS_PER_US);
		}
		EXPECT(summary, empty >= 10 ? "spin" : NULL, "drain");
		if (empty >= 10)
			assert_says(&summary, "mostly read failing with EAGAIN");
	}
}

static void polling_between_pieces_of_work_is_no_spin(void **state)
{
	SCENE(1);

	while (now_ns < MS(400)) {
		ADD(now_ns, PID, NAMED(SYSCALL_EXIT, .number = EPOLL_WAIT, .result = 0));
		run(capture, "simulate<main", 50 * NS_PER_US);
	}
	EXPECT(summary, "cpu", "simulate");
}

static void a_stall_is_found_whether_or_not_the_loop_blocks(void **state)
{
	static const char *const stages[] = {"parse<loop<main", "look_up<loop<main", "reply<loop<main"};

	for (uint64_t stall_ns = MS(20); stall_ns <= MS(320); stall_ns *= 4) {
		for (int blocks = 0; blocks <= 1; blocks++) {
			SCENE(1);

			/* The capture begins in a stall. */
			for (unsigned i = 0; i < 500; i++) {
				if (i % 100 == 0)
					run(capture, "next_entry<sweep<loop<main", stall_ns);
				run(capture, stages[i % 3], blocks ? MS(1) : TICK_NS);
				POLL(blocks ? MS(6) : 0);
			}
			EXPECT(summary, stall_ns >= MS(50) ? "stall" : NULL, "next_entry");
			if (stall_ns >= MS(50))
				assert_says(&summary, "running in  next_entry < sweep < loop < main\n");
			if (stall_ns >= MS(50) && blocks)
				assert_says(&summary, "the event loop of app/100 stalled 5 times");
		}
	}
}

static void the_phases_of_a_batch_job_are_no_stalls(void **state)
{
	static const char *const phases[] = {"load<main", "clean<main", "sort<main", "merge<main", "save<main"};

	for (unsigned rounds = 1; rounds <= 3; rounds++) {
		SCENE(1);

		for (unsigned i = 0; i < rounds * ARRAY_SIZE(phases); i++)
			run(capture, phases[i % ARRAY_SIZE(phases)], MS(900) / rounds);
		EXPECT(summary, NULL, NULL);
	}
}

static void an_event_loop_that_blocks_now_and_then_stalls(void **state)
{
	SCENE(1);

	name_thing(capture, RESOURCE_FILE, 0, "/srv/state");
	for (unsigned i = 1; i <= 1000; i++) {
		POLL(MS(4));
		run(capture, "serve<loop<main", 100 * NS_PER_US);
		PAUSE(.ns = i % 400 ? 0 : MS(150), .stack = "save<loop<main", .syscall = FDATASYNC, .resource = THING,
		      .action = ACTION_SYNC);
	}
	EXPECT(summary, "stall", "save");
	assert_text(summary, "rows.0.object", "/srv/state");
}

static void waiting_for_a_cpu_names_the_taker_or_the_quota(void **state)
{
	static const char *const stages[] = {"parse<main", "plan<main", "join<main"};

	for (uint64_t wait_ns = MS(1); wait_ns <= MS(100); wait_ns *= 10) {
		for (int throttled = 0; throttled <= 1; throttled++) {
			SCENE(1);

			name_thing(capture, RESOURCE_QUOTA, 0, "/shop");
			for (unsigned i = 0; now_ns < LENGTH_NS; i++) {
				run(capture, stages[i % 3], TICK_NS);
				ADD(now_ns, PID, NAMED(SWITCH_OUT, .state = THREAD_RUNNABLE));
				ADD(now_ns, PID,
				    NAMED(WAIT_FOR, .resource = throttled ? THING : CPU, .action = ACTION_RUN,
					  .holder_pid = throttled ? 0 : STRANGER),
				    TEXT("stranger"));
				now_ns += wait_ns;
				ADD(now_ns, PID, EV_SWITCH_IN);
			}
			EXPECT(summary, wait_ns < MS(10) ? NULL : throttled ? "throttled" : "no-cpu", NULL);
			if (wait_ns >= MS(10))
				assert_says(&summary, throttled ? "the CPU quota of /shop (10 ms in each 100 ms)"
								: "stranger/900 (100%)");
		}
	}
}

static void being_stopped_again_and_again_is_a_finding(void **state)
{
	static const char *const stages[] = {"parse<main", "plan<main", "join<main"};

	for (uint64_t stop_ns = MS(1); stop_ns <= MS(100); stop_ns *= 10) {
		SCENE(1);

		for (unsigned i = 0; now_ns < LENGTH_NS; i++) {
			run(capture, stages[i % 3], TICK_NS);
			ADD(now_ns, PID, NAMED(SWITCH_OUT, .state = THREAD_STOPPED), STACK(stages[i % 3]));
			now_ns += stop_ns;
			end_pause(capture, PID, (struct pause){.waker = STRANGER});
		}
		EXPECT(summary, stop_ns >= MS(10) ? "no-cpu" : NULL, NULL);
		if (stop_ns >= MS(10))
			assert_says(&summary, "stopped by a signal");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_hot_function_is_a_finding_and_even_work_is_not),
		cmocka_unit_test(a_function_is_hot_together_with_its_helper),
		cmocka_unit_test(an_operation_far_below_the_loop_is_hot_and_the_dispatcher_is_not),
		cmocka_unit_test(sending_and_receiving_is_not_hot_code),
		cmocka_unit_test(a_function_is_not_hot_in_an_idle_program_or_by_a_few_samples),
		cmocka_unit_test(a_spin_has_many_empty_calls_for_each_useful_one),
		cmocka_unit_test(polling_between_pieces_of_work_is_no_spin),
		cmocka_unit_test(a_stall_is_found_whether_or_not_the_loop_blocks),
		cmocka_unit_test(the_phases_of_a_batch_job_are_no_stalls),
		cmocka_unit_test(an_event_loop_that_blocks_now_and_then_stalls),
		cmocka_unit_test(waiting_for_a_cpu_names_the_taker_or_the_quota),
		cmocka_unit_test(being_stopped_again_and_again_is_a_finding),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

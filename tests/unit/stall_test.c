/* The rule for a stall, on threads whose every sample and wait is made up. */
#include "lib/trace/stall.h"

#include "tests/harness/synthetic.h"

#define MS(count) ((count)*NS_PER_MS)
#define PERIOD_NS MS(10)

struct thread {
	struct synthetic *capture;
	struct stall_watch watch;
	uint64_t now_ns;
	unsigned stalls, seed;
};

static void thread_free(struct thread *thread)
{
	stall_watch_free(&thread->watch);
	synthetic_free(thread->capture);
}

#define THREAD(name, limit_ns) \
	_cleanup_(thread_free) struct thread name = {.capture = synthetic_new(), .watch.min_ns = (limit_ns)}

static const struct dictionary *dictionary_of(const struct thread *thread)
{
	return builder_dictionary(thread->capture->builder);
}

static void run(struct thread *thread, const char *stack, unsigned samples)
{
	for (unsigned i = 0; i < samples; i++) {
		thread->now_ns += PERIOD_NS;
		thread->stalls += stall_see_sample(&thread->watch, dictionary_of(thread),
						   synthetic_stack(thread->capture, stack), thread->now_ns, PERIOD_NS);
	}
}

static void block(struct thread *thread, const char *stack, uint64_t ns)
{
	thread->stalls += stall_see_wait(&thread->watch, dictionary_of(thread), synthetic_stack(thread->capture, stack),
					 thread->now_ns, thread->now_ns + ns);
	thread->now_ns += ns;
}

static void idle(struct thread *thread, unsigned times, uint64_t ns)
{
	for (unsigned i = 0; i < times; i++) {
		thread->now_ns += ns;
		stall_see_idle(&thread->watch, dictionary_of(thread),
			       synthetic_stack(thread->capture, "poll<loop<main"), ns, 1);
	}
}

/* Flat out, and in `serve` for that share of the time. */
static void serve(struct thread *thread, unsigned samples, int percent)
{
	for (unsigned i = 0; i < samples; i++)
		run(thread, rand_r(&thread->seed) % 100 < percent ? "serve<loop<main" : "read<loop<main", 1);
}

/* A light load leaves few samples, so the stalls can have most of them. */
static void stalls_are_found_between_sampled_waits(void **state)
{
	THREAD(thread, MS(50));

	for (unsigned i = 1; i <= 20; i++) {
		for (unsigned sample = 0; sample < 10; sample++) {
			thread.now_ns += MS(60);
			stall_see_idle(&thread.watch, dictionary_of(&thread),
				       synthetic_stack(thread.capture, "poll<loop<main"), 0, 64);
			serve(&thread, 1, 50);
		}
		run(&thread, "scan<serve<loop<main", 11);
		assert_int_equal(thread.stalls, i);
	}
}

static void a_loop_that_never_blocks_has_each_stall_found_once(void **state)
{
	for (int percent = 0; percent <= 100; percent += 10) {
		THREAD(thread, MS(100));

		for (unsigned i = 1; i <= 200; i++) {
			serve(&thread, 100, percent);
			run(&thread, "scan<serve<loop<main", 20);
			assert_int_equal(thread.stalls, i);
			assert_true(thread.watch.stall.own_ns >= MS(200));
		}
	}
}

static void chance_makes_no_stall(void **state)
{
	for (int percent = 0; percent <= 100; percent += 5) {
		THREAD(thread, MS(50));

		serve(&thread, 6000, percent);
		assert_int_equal(thread.stalls, 0);
	}
}

static void only_a_run_past_the_limit_is_a_stall(void **state)
{
	for (unsigned samples = 1; samples < 20; samples++) {
		THREAD(thread, MS(100));

		idle(&thread, 100, MS(10));
		run(&thread, "render<loop<main", samples);
		assert_int_equal(thread.stalls, samples >= 10);
	}
}

static void a_wait_in_a_quick_loop_is_a_stall_while_it_lasts(void **state)
{
	THREAD(thread, MS(100));

	idle(&thread, 100, MS(10));
	block(&thread, "fsync<save<loop<main", MS(60));
	assert_int_equal(thread.stalls, 0);
	block(&thread, "fsync<save<loop<main", MS(60));
	assert_int_equal(thread.stalls, 1);
	block(&thread, "fsync<save<loop<main", MS(600));
	assert_int_equal(thread.stalls, 1);
	assert_int_equal(thread.watch.stall.end_ns - thread.watch.stall.begin_ns, MS(720));
}

static void a_worker_whose_every_job_is_long_has_no_stall(void **state)
{
	THREAD(thread, MS(100));

	for (unsigned i = 0; i < 100; i++) {
		idle(&thread, 1, MS(900));
		run(&thread, "encode<loop<main", 30);
	}
	assert_int_equal(thread.stalls, 0);
}

static void a_rush_of_short_requests_is_no_stall(void **state)
{
	THREAD(thread, MS(100));

	idle(&thread, 300, MS(10));
	serve(&thread, 200, 50);
	assert_int_equal(thread.stalls, 0);
}

static void samples_far_apart_are_no_run_unless_the_thread_was_preempted(void **state)
{
	for (int preempted = 0; preempted <= 1; preempted++) {
		THREAD(thread, MS(100));

		serve(&thread, 100, 50);
		for (unsigned i = 0; i < 20; i++) {
			thread.now_ns += MS(90);
			stall_see_preemption(&thread.watch, preempted ? MS(90) : 0);
			run(&thread, "scan<loop<main", 1);
		}
		assert_int_equal(thread.stalls, preempted);
	}
}

static void one_preemption_explains_a_gap_that_sampling_has_hidden(void **state)
{
	for (int preempted = 0; preempted <= 1; preempted++) {
		THREAD(thread, MS(100));

		serve(&thread, 100, 50);
		run(&thread, "scan<loop<main", 3);
		stall_see_preemption(&thread.watch, preempted ? MS(2) : 0);
		run(&thread, "scan<loop<main", 4);
		thread.now_ns += MS(150);
		run(&thread, "scan<loop<main", 7);
		assert_int_equal(thread.stalls, preempted);
	}
}

/* The frames of a runtime have no address. `inlined` may be NULL. */
static uint32_t script_stack(struct thread *thread, const char *function, const char *inlined, uint32_t line)
{
	struct dictionary *dictionary = builder_dictionary(thread->capture->builder);
	struct location inner = {.symbol = function,
				 .kind = FRAME_KIND_JIT,
				 .file = "app.js",
				 .line = line,
				 .inlined = &(struct inlined_frame){.function = inlined, .file = "app.js"},
				 .inlined_count = inlined != NULL};
	struct location outer = {.symbol = "loop", .kind = FRAME_KIND_INTERPRETED, .file = "app.js"};
	uint32_t frames[] = {dictionary_add_location(dictionary, &inner), dictionary_add_location(dictionary, &outer)};

	return dictionary_add_stack(dictionary, &(struct stack){.frames = frames, .depth = ARRAY_SIZE(frames)});
}

static void a_scripts_function_is_known_by_name_whether_inlined_or_not(void **state)
{
	THREAD(thread, MS(100));

	for (unsigned i = 0; i < 100; i++) {
		thread.now_ns += MS(10);
		stall_see_idle(&thread.watch, dictionary_of(&thread), script_stack(&thread, "poll", NULL, 1), MS(10),
			       1);
	}
	for (unsigned i = 0; i < 12; i++) {
		uint32_t stack =
			i % 2 ? script_stack(&thread, "render", NULL, i) : script_stack(&thread, "serve", "render", i);

		thread.now_ns += PERIOD_NS;
		thread.stalls +=
			stall_see_sample(&thread.watch, dictionary_of(&thread), stack, thread.now_ns, PERIOD_NS);
	}
	assert_int_equal(thread.stalls, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stalls_are_found_between_sampled_waits),
		cmocka_unit_test(a_loop_that_never_blocks_has_each_stall_found_once),
		cmocka_unit_test(chance_makes_no_stall),
		cmocka_unit_test(only_a_run_past_the_limit_is_a_stall),
		cmocka_unit_test(a_wait_in_a_quick_loop_is_a_stall_while_it_lasts),
		cmocka_unit_test(a_worker_whose_every_job_is_long_has_no_stall),
		cmocka_unit_test(a_rush_of_short_requests_is_no_stall),
		cmocka_unit_test(samples_far_apart_are_no_run_unless_the_thread_was_preempted),
		cmocka_unit_test(one_preemption_explains_a_gap_that_sampling_has_hidden),
		cmocka_unit_test(a_scripts_function_is_known_by_name_whether_inlined_or_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

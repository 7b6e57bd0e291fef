/* Code that a probe on the wrong instruction would break gives its usual results, and its accesses are recorded. */
#include "tests/harness/marked.h"

static void check_unharmed(const char *mode, const char *function, enum event_type type, unsigned accesses_per_call)
{
	const char *const *settings = ARGV("--zones", "memory", "--memory", function);
	const char *const *command = ARGV(WORKLOAD("fragile_code"), mode);

	for (int attached = 0; attached <= 1; attached++) {
		const char *capture = attached ? "attached" : "launched";
		struct process *workload = (attached ? record_attached : record_launched)(capture, settings, command);

		assert_int_equal(truth(workload, "wrong"), 0);
		assert_lossless(capture);
		assert_int_equal(count_with_arg_at(capture, type, EVENT_ARG_INDEX(BEFORE_MEM_READ, address),
						   truth(workload, "cell")),
				 accesses_per_call * MARKED_ROUNDS);
	}
}

static void red_zone_survives_padding_after_a_store(void **state)
{
	check_unharmed("red-zone", "keep_in_red_zone", EV_AFTER_MEM_WRITE, 4);
}

static void x87_instruction_keeps_its_address(void **state)
{
	check_unharmed("x87", "x87_address_error", EV_AFTER_MEM_READ, 1);
}

static void handler_sees_the_fault_of_a_stepped_instruction(void **state)
{
	check_unharmed("fault", "divide_by_cell", EV_BEFORE_MEM_READ, 1);
}

static void code_that_was_patched_in_memory_is_left_alone(void **state)
{
	struct process *workload =
		record_attached("capture", ARGV("--zones", "function,pthread,heap", "--function", "hooked"),
				ARGV(WORKLOAD("fragile_code"), "patched"));

	assert_int_equal(truth(workload, "wrong"), 0);
	assert_contains(warnings_of(assert_marked_calls("capture", workload, MARKED_ROUNDS)),
			"it has patched the code of");
}

LIVE_MAIN(LIVE_TEST(code_that_was_patched_in_memory_is_left_alone), LIVE_TEST(red_zone_survives_padding_after_a_store),
	  LIVE_TEST(x87_instruction_keeps_its_address), LIVE_TEST(handler_sees_the_fault_of_a_stepped_instruction))

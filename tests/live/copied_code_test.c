/* A program that replaces its code with a copy copies any breakpoint too, and the kernel does not know it there. */
#include "tests/harness/marked.h"

#define STATIC_PROGRAM WORKLOAD("remapped_text-static")

static void a_dynamic_program_has_no_probe_to_copy(void **state)
{
	record_launched("capture", NULL, ARGV(WORKLOAD("remapped_text"), "anonymous", "0"));
	assert_int_equal(summary_of("capture")->counts[EV_MAIN], 1);
	assert_int_equal(count_with_arg("capture", AFTER_MALLOC, size, MARKED_SIZE), 1);
}

static void a_held_program_has_its_copy_repaired(void **state)
{
	static const char *const ways[] = {"anonymous", "middle"};

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		struct process *record = record_launched(ways[i], NULL, ARGV(STATIC_PROGRAM, ways[i], "0"));

		assert_contains(record->out, "served");
		assert_contains(record->err, "has replaced its code with a copy");
	}
}

static void a_program_that_is_let_go_is_not_probed_as_it_starts(void **state)
{
	record_launched("capture", ARGV("--children", "late"), ARGV(STATIC_PROGRAM, "anonymous", "0"));
	assert_contains(warnings_of(summary_of("capture")), "only after its first 2 s");
}

static struct process *exec_in_capture(const char *arguments)
{
	struct process *shell =
		workload_start(ARGV("sh", "-c", fmt("echo ready; read x; exec '%s' %s", STATIC_PROGRAM, arguments)));

	attach("capture", ARGV("--max-overhead", "none"), shell->pid);
	workload_go(shell);
	return shell;
}

static void a_program_that_starts_in_a_capture_is_unharmed(void **state)
{
	struct process *program = exec_in_capture("anonymous 500");

	process_wait_ok(program);
	assert_contains(program->out, "served");
}

static void it_is_probed_once_it_has_started(void **state)
{
	exec_in_capture("never");
	WAIT_UNTIL(count_with_arg("capture", AFTER_MALLOC, size, MARKED_SIZE) > 0);
	detach("capture");
	assert_true(summary_of("capture")->counts[EV_COVERAGE_GAP] > 0);
}

static void the_programs_own_trap_still_ends_it(void **state)
{
	require_bpf();
	assert_int_equal(tracectl("record", "-o", "capture", "--", STATIC_PROGRAM, "anonymous", "0", "trap")->status,
			 128 + SIGTRAP);
}

LIVE_MAIN(LIVE_TEST(a_dynamic_program_has_no_probe_to_copy), LIVE_TEST(a_held_program_has_its_copy_repaired),
	  LIVE_TEST(a_program_that_is_let_go_is_not_probed_as_it_starts),
	  LIVE_TEST(a_program_that_starts_in_a_capture_is_unharmed), LIVE_TEST(it_is_probed_once_it_has_started),
	  LIVE_TEST(the_programs_own_trap_still_ends_it))
